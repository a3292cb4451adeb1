"""Preprocessing beside the row-by-row recipe, on other shapes of log, and as the log grows."""

import argparse
import multiprocessing
import shutil
import tempfile
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import pyarrow as pa
from pyarrow import csv

from benchmarks.timing import median_seconds, peak_gb, read_mb, table


@dataclass(frozen=True)
class Shape:
    events: int = 2_000_000
    users: int = 20_000
    items: int = 100_000
    days: int = 100
    files: int = 10
    history: int = 50
    skew: float = 3.0  # 1 is flat popularity
    features: bool = False
    stay: int | None = None  # the days for which every other user comes. The rest never leave.


USUAL = Shape()
MILLION = replace(USUAL, events=1_000_000, users=10_000)
PARTS = {
    "peer": {"2M events": USUAL},
    "growth": {
        "1M events, 100,000 items": MILLION,
        "10M events, 1M items": replace(USUAL, events=10**7, users=10**5, items=10**6),
        "1M events, with a catalogue": replace(MILLION, features=True),
        "10M events, with a catalogue": Shape(10**7, 10**5, 10**6, features=True),
    },
    "shapes": {
        "1M events, one user": replace(MILLION, users=1),
        "1M events, 500,000 users": replace(MILLION, users=500_000),
        "1M events, 5,000 days": replace(MILLION, days=5000),
        "1M events, 365 files": replace(MILLION, days=365, files=365),
        "1M events, flat popularity": replace(MILLION, skew=1),
        "1M events, histories of 500": replace(MILLION, users=500, history=500),
    },
    "scale": {
        f"{millions}M events": Shape(millions * 10**6, millions * 10**4, 10**6, files=50)
        for millions in (1, 10, 50)
    },
}


def write_log(folder: Path, shape: Shape) -> None:
    random = np.random.default_rng(0)
    (folder / "log").mkdir()
    rows, seconds = shape.events // shape.files, shape.days * 86_400 // shape.files
    for number in range(shape.files):
        columns = {
            "user": random.integers(shape.users, size=rows),
            "item": (random.random(rows) ** shape.skew * shape.items).astype(np.int64),
            "time": 1_199_145_600 + number * seconds + np.sort(random.integers(seconds, size=rows)),
        }
        if shape.stay:
            arrived = number * shape.users * shape.days // shape.files // shape.stay
            columns["user"] += columns["user"] % 2 * (arrived // 2 * 2)
        csv.write_csv(pa.table(columns), folder / "log" / f"{number:04}.csv")
    if shape.features:
        words = random.integers(20_000, size=(shape.items, 3)).tolist()
        catalogue = {
            "item": np.arange(shape.items),
            "title": [f"w{a} w{b} w{c}" for a, b, c in words],
            "genres": [f"g{a % 20}|g{b % 20}" for a, b, _ in words],
            "price": random.lognormal(size=shape.items).round(2),
        }
        csv.write_csv(pa.table(catalogue), folder / "items.csv")


def cost(work: Callable[[], object]) -> dict[str, float]:
    before, seconds = read_mb(), median_seconds(work, 1)
    return {"Seconds": seconds, "Peak GB": peak_gb(), "MB read": read_mb() - before}


def ours(folder: Path, shape: Shape) -> dict[str, float]:
    from configs.config import Config
    from pipeline.preprocess.stage import preprocess
    from transforms.runtime.progress import console

    settings = {
        "log": {"path": f"{folder}/log", "user": "user", "item": "item", "time": "time"},
        "data": {"history": shape.history},
        "output": f"{folder}/output",
    }
    if shape.features:
        import pipeline.tables.features  # noqa: F401  Imports are not timed.

        kinds = {"title": "text", "genres": "multi_hot", "price": "numeric"}
        features = {name: {"type": kind} for name, kind in kinds.items()}
        settings["items"] = {"path": f"{folder}/items.csv", "id": "item", "features": features}
    console.quiet = True
    return cost(lambda: preprocess(Config.model_validate(settings)))


def peer(folder: Path, shape: Shape) -> dict[str, float]:
    import transforms  # noqa: F401  Prepares the environment for TensorFlow.
    from benchmarks.row_by_row import preprocess

    arguments = (f"{folder}/log/*.csv", f"{folder}/output", shape.history)
    return cost(lambda: preprocess(*arguments))


def in_new_process(function, *arguments):
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        return pool.submit(function, *arguments).result()


def first_run(function, folder: Path, shape: Shape, repeats: int) -> dict[str, float]:
    """The run of median time."""
    runs = []
    for _ in range(repeats):
        runs.append(in_new_process(function, folder, shape))
        shutil.rmtree(folder / "output")
    return sorted(runs, key=lambda run: run["Seconds"])[repeats // 2]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", help="not used: the logs are synthetic")
    parser.add_argument("--quick", action="store_true", help="a fiftieth of the events")
    parser.add_argument("--parts", nargs="+", choices=PARTS, default=["peer", "growth", "shapes"])
    parser.add_argument("--repeats", type=int, default=3, help="of towerline; the peer runs once")
    options = parser.parse_args()
    for part in options.parts:
        rows = []
        for name, shape in PARTS[part].items():
            if options.quick:
                name = f"a fiftieth of {name}"
                shape = replace(shape, events=shape.events // 50, items=shape.items // 50)
            with tempfile.TemporaryDirectory() as scratch:
                folder = Path(scratch)
                in_new_process(write_log, folder, shape)
                found = first_run(ours, folder, shape, 1 if options.quick else options.repeats)
                rows.append(
                    {"Log": name, **found, "Events a second": shape.events / found["Seconds"]}
                )
                if part == "peer":
                    theirs = first_run(peer, folder, shape, 1)
                    rows[-1] |= {"Peer seconds": theirs["Seconds"], "Peer GB": theirs["Peak GB"]}
                    rows[-1]["Ratio"] = theirs["Seconds"] / found["Seconds"]
        table(rows)


if __name__ == "__main__":
    main()
