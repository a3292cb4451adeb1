"""Daily updates on The Complete Journey: what a day costs, and what it does for quality.

Three exports are scored on the log's last week, which none has seen: one frozen 14 days before
that week, the same one after 14 daily updates, and one trained from scratch on the same days.
"""

import argparse
import shutil
import statistics
import sys
import tempfile
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

import towerline
from benchmarks.timing import measured, table
from towerline import demo
from trainer.evaluation.queries import held_out
from transforms import versions
from transforms.dataset import Dataset
from transforms.store import write_table

TEST_DAYS, K = 7, 100
DEFAULTS = "index.kind=auto"  # The demo's config differs from the defaults in this alone.


def daily_logs(quick: bool) -> dict[str, pa.Table]:
    log = demo.purchases()
    if quick:
        log = log.filter(log["household_id"].to_numpy() % 200 == 0)
    days = log["transaction_timestamp"].to_numpy().astype("M8[D]")
    return {str(day): log.filter(days == day) for day in np.unique(days)}


def timed_run(config: str, output: str) -> tuple[float, float]:
    """As cron would start it: imports, the gate and the report are all counted."""
    settings = ["--set", DEFAULTS, "--set", f"output={output}"]
    return measured([sys.executable, "-m", "towerline", "run", config, *settings])


def recalls(config: str, since: str, exports: dict[str, str], limit: int) -> dict[str, float]:
    """Each query brings its user's whole past, and asks for an item that is new to them."""
    everything = towerline.load(config, ["output=everything"])
    towerline.preprocess(everything)
    dataset = Dataset.open(everything.output)
    start = next(day.first_time for day in dataset.days if day.name >= since)
    queries = held_out(dataset, start, None, exclude_seen=True, limit=limit, seed=0)
    users, items = (np.array(dataset.ids(name).to_pylist()) for name in ("users", "items"))
    results = {}
    for name, version in exports.items():
        recommender, hits = towerline.Recommender(version), 0
        for row in range(len(queries)):
            past = items[queries.past_items[queries.past_starts[row] : queries.past_ends[row]]]
            found = recommender.recommend(users[queries.user[row]], past.tolist(), K)
            hits += items[queries.item[row]] in [each.item for each in found]
        results[name] = hits / len(queries)
    return results


def measure(folder: Path, updates: int, quick: bool) -> None:
    logs = daily_logs(quick)
    days = list(logs)
    first, new = days[: -TEST_DAYS - updates], days[-TEST_DAYS - updates : -TEST_DAYS]
    if quick:
        products, sold = demo.products(), pa.concat_tables(logs.values())["product_id"]
        kept = products.filter(pc.is_in(products["product_id"], sold))
        write_table(str(folder / "products.parquet"), kept)
    config = demo.write_inputs(str(folder), {day: logs[day] for day in first})
    timed_run(config, "daily")
    frozen = shutil.copytree(versions.newest(str(folder / "daily")), folder / "frozen")
    costs = []
    for day in new:
        demo.write_inputs(str(folder), {day: logs[day]})
        costs.append(timed_run(config, "daily"))
    runs = {
        "From scratch": [timed_run(config, "scratch")],
        "One new day": costs,
        "Nothing new": [timed_run(config, "daily") for _ in range(3)],
    }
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
    exports = {
        "From scratch": versions.newest(str(folder / "scratch")),
        f"After {updates} updates": versions.newest(str(folder / "daily")),
        "Frozen": str(frozen),
    }
    scores = recalls(config, days[-TEST_DAYS], exports, 200 if quick else 10_000)
    table(
        [
            {"Model": name, f"Recall@{K}": recall, "Ratio": recall / scores["From scratch"]}
            for name, recall in scores.items()
        ]
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--quick", action="store_true", help="a dozen households, and 1 update")
    quick = parser.parse_args().quick
    print(demo.CREDIT)
    with tempfile.TemporaryDirectory() as folder:
        measure(Path(folder), 1 if quick else 14, quick)


if __name__ == "__main__":
    main()
