"""`python -m benchmarks.growth`: each stage's time and memory as a log and its catalogue grow."""

import argparse
import sys
import tempfile
from pathlib import Path

from benchmarks.timing import measured, table

STAGES = ("preprocess", "train", "evaluate", "export")
SIZES = ((1_000_000, 100_000), (10_000_000, 1_000_000))  # events, items


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--quick", action="store_true", help="a hundredth of the sizes")
    shrink = 100 if parser.parse_args().quick else 1
    towerline = [sys.executable, "-m", "towerline"]
    rows: list[dict[str, object]] = [{"Stage": stage} for stage in STAGES]
    for events, items in ((events // shrink, items // shrink) for events, items in SIZES):
        with tempfile.TemporaryDirectory() as folder:
            sizes = [f"--events={events}", f"--items={items}", f"--users={events // 50}"]
            measured([*towerline, "simulate", folder, *sizes])
            for row, stage in zip(rows, STAGES, strict=True):
                seconds, gb = measured([*towerline, stage, Path(folder, "config.yaml")])
                row |= {f"{events:,} events, s": seconds, f"{events:,} events, GB": gb}
    table(rows)


if __name__ == "__main__":
    main()
