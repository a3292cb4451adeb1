"""Export, whole requests, start-up and `towerline batch`, for 1M items and 100,000 users."""

import argparse
import shutil
import subprocess
import sys
import tempfile
from functools import partial
from pathlib import Path

from benchmarks.timing import measured, median_seconds, table

PARTS = ("export", "request", "start", "batch")
PYTHON = (sys.executable, "-W", "ignore")
COMMAND = Path(sys.executable).with_name("towerline")
LOAD = """
import sys, tensorflow as tf
tf.compat.v1.saved_model.load(tf.compat.v1.Session(graph=tf.Graph()), ["serve"], sys.argv[1])
"""


def step(name: str, *arguments: object) -> list[object]:
    """Steps get processes of their own, so that each one's peak memory is its own."""
    return [*PYTHON, "-m", "benchmarks.serving.steps", name, *arguments]


def start(folder: Path) -> None:
    commands = {
        "import TensorFlow and load the model": [*PYTHON, "-c", LOAD, folder / "run/serving/1"],
        "towerline recommend --user": [COMMAND, "recommend", folder / "config.yaml", "--user", "1"],
    }
    seconds = {name: median_seconds(partial(_silently, w), 3) for name, w in commands.items()}
    table([{"Start": name, "Seconds": value} for name, value in seconds.items()])


def _silently(words: list) -> None:
    subprocess.run(words, check=True, capture_output=True)


def batch(folder: Path) -> None:
    words = [COMMAND, "batch", folder / "config.yaml", "--to", folder / "top"]
    seconds, peak = measured(words)
    table([{"Batch": "towerline batch, start to end", "Seconds": seconds, "Peak GB": peak}])
    measured(step("brute_force", folder, seconds))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--quick", action="store_true", help="100,000 items and 10,000 users")
    parser.add_argument("--items", type=int, default=1_000_000)
    parser.add_argument("--users", type=int, default=100_000)
    parser.add_argument("--parts", nargs="*", choices=PARTS, default=PARTS)
    parser.add_argument("--work", type=Path, help="keeps the model, and uses it again")
    options = parser.parse_args()
    items, users = (100_000, 10_000) if options.quick else (options.items, options.users)
    with tempfile.TemporaryDirectory() as temporary:
        folder = (options.work or Path(temporary)) / f"{items}-{users}"
        if not (folder / "run/checkpoints/record.json").exists():
            measured(step("prepare", folder, items, users))
        if "export" in options.parts or (options.parts and not (folder / "run/serving").exists()):
            shutil.rmtree(folder / "run/serving", ignore_errors=True)
            table([{"Export of items": items, "Seconds": measured(step("export", folder))[0]}])
        if "request" in options.parts:
            if not (folder / "search-alone").exists():
                measured(step("search_alone", folder))
            measured(step("request", folder))
        if "start" in options.parts:
            start(folder)
        if "batch" in options.parts:
            batch(folder)


if __name__ == "__main__":
    main()
