"""The pointwise loss beside the softmax: python -m benchmarks.pointwise --data FOLDER [--quick]

FOLDER holds `movietweetings-100k` and `ml-latest-small`. All else is at its default.
"""

import argparse
import tempfile
from collections.abc import Iterator
from pathlib import Path

import configs
from benchmarks.timing import table
from configs.loading import load
from pipeline.preprocess.stage import preprocess
from trainer.evaluation.stage import evaluate
from trainer.records.evaluation import MODEL
from trainer.training.stage import train

LOGS = {
    "movietweetings-100k": ("ratings.dat", "movies.dat"),
    "ml-latest-small": ("ratings.csv", "movies.csv"),
}
OBJECTIVES = {
    "Pointwise, balanced": ["train.objective=pointwise", "train.negatives=balanced"],
    "Pointwise, uniform": ["train.objective=pointwise", "train.negatives=uniform"],
    "Softmax": [],
}


def compare(name: str, data: Path, output: str, quick: bool) -> Iterator[dict[str, object]]:
    log, items = (data.resolve() / name / file for file in LOGS[name])
    shared = [f"log.path={log}", f"items.path={items}", f"output={output}"]
    if quick:
        shared.append("train.epochs=1")
    for objective, settings in OBJECTIVES.items():
        config = load(Path(configs.__file__).with_name(f"{name}.yaml"), [*shared, *settings])
        preprocess(config)
        train(config)
        found = evaluate(config)
        row: dict[str, object] = {"Log": name, "Objective": objective}
        for metric in ("Recall@10", "Recall@100"):
            own = found.metrics[MODEL][metric]
            row[metric] = f"{own.value:.3f} ({own.low:.3f}–{own.high:.3f})"
        yield row | {"Coverage": f"{found.reach[MODEL].coverage:.1%}"}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, required=True)
    parser.add_argument("--quick", action="store_true")
    arguments = parser.parse_args()
    for name in LOGS:
        with tempfile.TemporaryDirectory() as output:
            table(list(compare(name, arguments.data, output, arguments.quick)))


if __name__ == "__main__":
    main()
