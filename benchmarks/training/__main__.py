"""`python -m benchmarks.training [--data FOLDER]`: speed, the input, and time to quality."""

import argparse
import tempfile
from pathlib import Path

import towerline
from benchmarks.quality.splits import SPLITS
from benchmarks.timing import peak_gb, table
from benchmarks.training import logs, step
from benchmarks.training.throughput import throughput
from configs.loading import load

ON_LOGS = {"throughput": throughput, "feeding": logs.feeding, "race": logs.race}
PARTS = ("step", *ON_LOGS)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, default=Path("data"))
    parser.add_argument("--parts", nargs="+", choices=PARTS, default=PARTS)
    parser.add_argument("--quick", action="store_true", help="one workload of each part")
    arguments = parser.parse_args()
    some = slice(1 if arguments.quick else None)
    if "step" in arguments.parts:
        shapes = list(step.SHAPES.items())[some]
        table([{"Workload": name} | step.compare(*shape) for name, shape in shapes])
    measures = [measure for part, measure in ON_LOGS.items() if part in arguments.parts]
    with tempfile.TemporaryDirectory() as folder:
        configs = {
            name: load(SPLITS[name](arguments.data, False).write(Path(folder, name)))
            for name in (list(SPLITS)[:4][some] if measures else ())
        }
        for config in configs.values():
            towerline.preprocess(config)
        for measure in measures:
            table([{"Log": name} | measure(config) for name, config in configs.items()])
    print(f"Peak memory: {peak_gb():.1f} GB")


if __name__ == "__main__":
    main()
