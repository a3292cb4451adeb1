"""Export, requests, filters, start-up and `towerline batch`, for 1M items and 100,000 users."""

import argparse
import os
import shutil
import subprocess
import sys
import tempfile
from functools import partial
from pathlib import Path

from benchmarks.timing import measured, median_seconds, table

PARTS = ("export", "request", "filters", "pasts", "start", "batch")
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


def exported_by(peer: Path, work: Path, items: int, users: int) -> Path:
    """Another checkout builds and exports the same model with its own copy of this benchmark."""
    folder = work / f"{items}-{users}"
    if not (folder / "run/serving").exists():
        sizes = ["--items", str(items), "--users", str(users), "--work", str(work.resolve())]
        words = [*PYTHON, "-m", "benchmarks.serving", *sizes, "--parts", "export"]
        print(f"The peer in {peer}:", flush=True)
        subprocess.run(words, check=True, cwd=peer, env=os.environ | {"PYTHONPATH": "."})
    return folder


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--quick", action="store_true", help="100,000 items and 10,000 users")
    parser.add_argument("--items", type=int, default=1_000_000)
    parser.add_argument("--users", type=int, default=100_000)
    parser.add_argument("--parts", nargs="*", choices=PARTS, default=PARTS)
    parser.add_argument("--work", type=Path, help="keeps the model, and uses it again")
    parser.add_argument("--peer", type=Path, help="a checkout whose requests are timed beside ours")
    options = parser.parse_args()
    items, users = (100_000, 10_000) if options.quick else (options.items, options.users)
    with tempfile.TemporaryDirectory() as temporary:
        work = options.work or Path(temporary)
        folder, parts = work / f"{items}-{users}", set(options.parts)
        if "pasts" in parts:
            measured(step("pasts", folder, items, 10 * users))
        if not (folder / "run/checkpoints/record.json").exists() and parts != {"pasts"}:
            measured(step("prepare", folder, items, users))
        if "export" in parts or (parts - {"pasts"} and not (folder / "run/serving").exists()):
            shutil.rmtree(folder / "run/serving", ignore_errors=True)
            seconds, peak = measured(step("export", folder))
            table([{"Export of items": items, "Seconds": seconds, "Peak GB": peak}])
        if options.peer:
            peer = exported_by(options.peer, work / "peer", items, users)
        if "request" in parts:
            measured(step("request", folder, peer if options.peer else ""))
        if "filters" in parts:
            measured(step("filters", folder))
        if "start" in options.parts:
            start(folder)
        if "batch" in options.parts:
            batch(folder)


if __name__ == "__main__":
    main()
