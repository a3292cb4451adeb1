"""Time and memory of the item-to-item stages: python -m benchmarks.similar.scale [--quick]

The simulated log is preprocessed and trained on first, off the clock. With `--keep FOLDER` that
work is done once.
"""

import argparse
import shutil
import sys
import tempfile
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

from benchmarks.timing import measured, table

# The cheapest training there is: the clock depends on the towers' width, not on their quality.
SETTINGS = """
similar: {labels: labels.csv}
data: {history: 1}
train: {objective: pointwise, negatives: uniform, order: days, epochs: 1, batch_size: 16384}
"""
STEPS = {
    "Count": "from pipeline.jobs.cooccurrence import count as step",
    "Fit, evaluate and list": "from trainer.similar.stage import fit as step",
}


def prepare(folder: Path, events: int) -> None:
    """100 events a user and 100 an item, and five labels for each of 200 seeds."""
    from configs.loading import load
    from pipeline.preprocess.stage import preprocess
    from towerline.simulate import simulate
    from trainer.training.stage import train

    size = events // 100
    world = simulate(folder, events=events, users=size, items=size, format="parquet")
    topics = world.scenario.topics_each
    rows = [f"i{seed},i{seed + n * topics},1\n" for seed in range(200) for n in range(1, 6)]
    (folder / "labels.csv").write_text("seed,item,relevant\n" + "".join(rows))
    with (folder / "config.yaml").open("a") as file:
        file.write(SETTINGS)
    config = load(folder / "config.yaml")
    preprocess(config)
    train(config)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--keep", type=Path)
    parser.add_argument("--quick", action="store_true")
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as temporary:
        folder = arguments.keep or Path(temporary)
        if not (folder / "config.yaml").exists():
            # In a process of its own, so that its memory is not counted below.
            with ProcessPoolExecutor(1) as pool:
                pool.submit(prepare, folder, 300_000 if arguments.quick else 10_000_000).result()
        shutil.rmtree(folder / "run" / "similar", ignore_errors=True)
        rows = []
        for name, step in STEPS.items():
            code = f"import sys; from configs.loading import load; {step}; step(load(sys.argv[1]))"
            seconds, peak = measured([sys.executable, "-c", code, folder / "config.yaml"])
            rows.append({"Step": name, "Seconds": seconds, "Peak GB": peak})
        table(rows)


if __name__ == "__main__":
    main()
