"""Daily updates on The Complete Journey: what a day costs, and what it does for quality.

With --peer, it only times a first run and new days, here and in another checkout, by turns.

Otherwise the log's end is cut into fortnights. For each, three exports are scored on the week after
it, which none has seen: one trained before the fortnight and frozen, the same one after 14 daily
updates, and one trained from scratch on the same days.
"""

import argparse
import shutil
import statistics
import sys
import tempfile
from concurrent.futures import ProcessPoolExecutor
from itertools import pairwise
from multiprocessing import get_context
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

import towerline
from benchmarks.timing import measured, table
from configs.sections.serving import MAX_WIDTH
from towerline import demo
from trainer.inputs.queries import held_out
from transforms.dataset import Dataset
from transforms.storage import versions
from transforms.storage.store import write_table

HERE = Path(__file__).parents[1]
TEST_DAYS, TIMED_DAYS, QUERIES = 7, 2, 20_000
DEFAULTS = "index.kind=auto"  # The demo's config differs from the defaults in this alone.


def daily_logs(quick: bool) -> dict[str, pa.Table]:
    log = demo.purchases()
    if quick:
        log = log.filter(log["household_id"].to_numpy() % 200 == 0)
    days = log["transaction_timestamp"].to_numpy().astype("M8[D]")
    return {str(day): log.filter(days == day) for day in np.unique(days)}


def timed_run(config: str, output: str, checkout: Path = HERE) -> tuple[float, float]:
    """As cron would start it: imports, the gate and the report are all counted."""
    python = ["env", f"PYTHONPATH={checkout}", sys.executable, "-P"]
    settings = ["--set", DEFAULTS, "--set", f"output={output}"]
    return measured([*python, "-m", "towerline", "run", config, *settings])


def write_start(folder: Path, logs: dict[str, pa.Table], days: list[str], quick: bool) -> str:
    """Writes the catalogue and these days of the log. Returns the config's path."""
    if quick:
        products, sold = demo.products(), pa.concat_tables(logs.values())["product_id"]
        kept = products.filter(pc.is_in(products["product_id"], sold))
        write_table(str(folder / "products.parquet"), kept)
    return demo.write_inputs(str(folder), {day: logs[day] for day in days})


def against_peer(folder: Path, peer: Path, new_days: int, quick: bool) -> None:
    """The new days end in November, so that they are ordinary ones."""
    logs = daily_logs(quick)
    days = [day for day in logs if day < "2017-11-20"]
    config = write_start(folder, logs, days[:-new_days], quick)
    runs: dict[str, list[tuple[float, float]]] = {"First run": [], "One new day": []}
    for day in (None, *days[-new_days:]):
        demo.write_inputs(str(folder), {day: logs[day]} if day else {})
        pair = timed_run(config, "peer", peer)[0], timed_run(config, "here")[0]
        runs["One new day" if day else "First run"].append(pair)
    rows = []
    for name, pairs in runs.items():
        theirs, ours = map(statistics.median, zip(*pairs, strict=True))
        rows.append(
            {"Run": name, "Peer, s": theirs, "Here, s": ours, "Times as fast": theirs / ours}
        )
    table(rows)


def recall(dataset: Dataset, week: list[str], version: str) -> float:
    """Each query brings its user's whole past, and asks for an item that is new to them."""
    from trainer.export.requests import as_ids, padded
    from transforms.served import Served

    days = [day for day in dataset.days if day.name in week]
    queries = held_out(dataset, days[0].first_time, days[-1].last_time + 1, True, QUERIES, seed=0)
    model, users, items, hits = Served(version), dataset.ids("users"), dataset.ids("items"), 0
    for some in map(queries.take, np.array_split(np.arange(len(queries)), 1 + len(queries) // 200)):
        history = as_ids(items, padded(*some.histories(MAX_WIDTH)))
        found = model.call(
            "serving_default", {"user_id": as_ids(users, some.user), "history": history}
        )
        hits += (found["item_ids"] == as_ids(items, some.item)[:, None]).sum()
    return hits / len(queries)


def untimed(config: str, output: str, *stages: str) -> None:
    for stage in stages:
        getattr(towerline, stage)(towerline.load(config, [DEFAULTS, f"output={output}"]))


def measure(folder: Path, fortnights: int, updates: int, quick: bool) -> None:
    logs = daily_logs(quick)
    days = list(logs)
    starts = [len(days) - TEST_DAYS - updates * left for left in range(fortnights, -1, -1)]
    config = write_start(folder, logs, days[: starts[0]], quick)
    timed_run(config, f"scratch-{starts[0]}")
    runs: dict[str, list] = {"From scratch": [], "One new day": []}
    worker = ProcessPoolExecutor(1, get_context("spawn"))  # So that this process stays small.
    for start, stop in pairwise(starts):
        output = shutil.copytree(folder / f"scratch-{start}", folder / f"daily-{stop}").name
        for day in days[start:stop]:
            demo.write_inputs(str(folder), {day: logs[day]})
            if day in days[stop - TIMED_DAYS : stop]:
                runs["One new day"].append(timed_run(config, output))
            else:  # The export changes nothing that the next day learns.
                worker.submit(untimed, config, output, "preprocess", "train").result()
        runs["From scratch"].append(timed_run(config, f"scratch-{stop}"))
    worker.shutdown()
    runs["Nothing new"] = [timed_run(config, output) for _ in range(3)]
    seconds = {name: statistics.median(s for s, _ in each) for name, each in runs.items()}
    table(
        [
            {
                "Run": name,
                "Median seconds": seconds[name],
                "Of a full run": f"{seconds[name] / seconds['From scratch']:.1%}",
                "Peak GB": max(peak for _, peak in each),
            }
            for name, each in runs.items()
        ]
    )

    demo.write_inputs(str(folder), logs)
    untimed(config, "everything", "preprocess")
    dataset, rows = Dataset.open(str(folder / "everything")), []
    for start, stop in pairwise(starts):
        outputs = (f"scratch-{start}", f"daily-{stop}", f"scratch-{stop}")
        week = days[stop : stop + TEST_DAYS]
        frozen, updated, scratch = (
            recall(dataset, week, versions.newest(str(folder / output))) for output in outputs
        )
        scores = {"Frozen": frozen, "Updated": updated, "From scratch": scratch}
        rows.append({"Week from": week[0]} | scores | {"Updated over scratch": updated / scratch})
    table(rows)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--quick", action="store_true", help="a dozen households, and 2 updates")
    parser.add_argument("--fortnights", type=int, default=3)
    parser.add_argument("--peer", type=Path, help="a checkout of another commit, to time beside")
    parser.add_argument("--work", type=Path, help="a new folder in which the runs are kept")
    options = parser.parse_args()
    print(demo.CREDIT)
    fortnights, updates = (1, TIMED_DAYS) if options.quick else (options.fortnights, 14)
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(options.work or scratch).absolute()
        if options.peer:
            against_peer(folder, options.peer.absolute(), 1 if options.quick else 3, options.quick)
        else:
            measure(folder, fortnights, updates, options.quick)


if __name__ == "__main__":
    main()
