"""Replays public logs day by day through the data checks: real days held, and bad days caught.

A real day that is held stays out of the past of later days, as if nobody accepted it. Each bad day
is made from a real one, and judged against the same past.
"""

import argparse
import tempfile
from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa

from benchmarks.quality import logs
from benchmarks.timing import table
from pipeline.checks import catalogue, samples
from pipeline.checks.days import RecentPast, Traffic
from pipeline.checks.holding import recent_items
from towerline.simulate import simulate

SPARE_IDS = 20_000  # that no real event has
INJECTED_DAYS = 40  # of each log
LARGE_DAY = 100  # events. A bad day made from a smaller one is too small to judge or to harm.


def simulated(_: Path) -> pd.DataFrame:
    with tempfile.TemporaryDirectory() as folder:
        simulate(folder, events=40_000, users=300, items=300, days=100)
        rows = pd.concat(map(pd.read_csv, sorted(Path(folder, "events").iterdir())))
    seconds = pd.to_datetime(rows.timestamp).to_numpy("datetime64[s]").astype(np.int64)
    return pd.DataFrame({"user": rows.user_id, "item": rows.item_id, "time": seconds})


def globo(data: Path) -> pd.DataFrame:
    rows = pd.read_csv(data / "globo" / "events.csv.gz")
    seconds = rows.click_timestamp // 1000 - 3 * 3600  # Days end at midnight in Brazil.
    return pd.DataFrame({"user": rows.user_id, "item": rows.click_article_id, "time": seconds})


def deskdrop(data: Path) -> pd.DataFrame:
    rows = pd.read_csv(data / "deskdrop" / "events.csv.gz")
    return pd.DataFrame({"user": rows.personId, "item": rows.contentId, "time": rows.timestamp})


LOGS: dict[str, Callable[[Path], pd.DataFrame]] = {
    # The limits were set on these four.
    "simulated": simulated,
    "movietweetings": lambda data: logs.movietweetings(data).events,
    "movielens-small": lambda data: logs.movielens_small(data).events,
    "online-retail": lambda data: logs.online_retail(data).events,
    # These two showed that a share near 1 needs a rule of its own, `LEAST_ROOM`.
    "globo": globo,
    "deskdrop": deskdrop,
    # This one played no part.
    "complete-journey": lambda data: logs.complete_journey(data).events,
}


def traffic_of(events: pd.DataFrame, random: np.random.Generator) -> tuple[pa.Array, list[Traffic]]:
    """Sampled as preprocessing does, with each day's events in order of time."""
    rows = events[["user", "item", "time"]].astype({"user": str, "item": str, "time": "int64"})
    rows = rows.drop_duplicates().sort_values("time", kind="stable")
    rows["day"] = (rows.time // 86_400).astype(np.int32)
    rate = samples.rates(rows.day.value_counts().to_dict(), 1)
    rows = rows[random.random(len(rows)) < rows.day.map(rate)]
    ids, days = samples.as_traffic(pa.Table.from_pandas(rows), rate)
    spare = pa.array([f"spare {number}" for number in range(SPARE_IDS)], ids.type)
    return pa.concat_arrays([ids, spare]), list(days)


def bad_days(
    day: Traffic, known: np.ndarray, spare: np.ndarray, random: np.random.Generator
) -> Iterator[tuple[str, Traffic]]:
    """`known` holds the events that each id has had as an item so far."""
    size, items = len(day.items), np.flatnonzero(known)
    tail = items[known[items] <= np.median(known[items])]

    def with_more(users: np.ndarray, items: np.ndarray) -> Traffic:
        events = round(day.events * (1 + len(items) / size))
        return Traffic(day.day, events, np.append(day.users, users), np.append(day.items, items))

    bot = round(size * 3 / 7)
    yield "Bot, 30%", with_more(spare[:bot], np.full(bot, random.choice(tail)))
    for times in (10, 1):
        junk = with_more(random.choice(day.users, times * size), random.choice(tail, times * size))
        yield f"Junk, {times}x", junk
    yield "One item", replace(day, items=np.full(size, random.choice(day.items)))
    yield "Swapped", replace(day, users=day.items, items=day.users)


def replay(events: pd.DataFrame, show: bool) -> dict[str, object]:
    random = np.random.default_rng(0)
    ids, days = traffic_of(events, random)
    spare, known = np.arange(len(ids) - SPARE_IDS, len(ids)), np.zeros(len(ids))
    large = [day.day for day in days[3:] if day.events >= LARGE_DAY]
    injected = set(random.permutation(large)[:INJECTED_DAYS])
    past, held, caught = RecentPast(ids, [day.day for day in days]), Counter(), Counter()
    for day, following in zip(days, [*days[1:], None], strict=True):
        quarter = -(-len(day.items) // 4)
        filling = Traffic(day.day, day.events // 4, day.users[:quarter], day.items[:quarter])
        held["filling"] += _is_held(filling, past, show)
        if day.day in injected:
            for kind, bad in bad_days(day, known, spare, random):
                caught[kind] += bool(past.faults(bad))
            held["following"] += bool(following) and _is_held(following, past, show)
            served = np.flatnonzero(known)
            cut = ids.take(random.permutation(served)[: len(served) // 20])
            fault = catalogue.fault(recent_items(past), ids.take(served), cut)
            caught["Catalogue cut"] += bool(fault)
        if _is_held(day, past, show):
            held["whole"] += 1
        else:
            past.add(day)
            np.add.at(known, day.items, 1)
    real = {"Days": len(days) - 1, "Held": held["whole"], "Held a quarter full": held["filling"]}
    return real | {
        "Bad days of each kind": len(injected),
        "Next day held": held["following"],
        **caught,
    }


def _is_held(day: Traffic, past: RecentPast, show: bool) -> bool:
    faults = past.faults(day)
    if faults and show:
        print(np.datetime64(day.day, "D"), day.events, *faults)
    return bool(faults)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, required=True, help="the folder of public logs")
    parser.add_argument("--logs", nargs="+", choices=LOGS, default=list(LOGS))
    parser.add_argument("--quick", action="store_true", help="the first two logs only")
    parser.add_argument("--show", action="store_true", help="print why each real day was held")
    options = parser.parse_args()
    names = options.logs[: 2 if options.quick else None]
    rows = [{"Log": name, **replay(LOGS[name](options.data), options.show)} for name in names]
    total = {key: sum(row.get(key, 0) for row in rows) for key in rows[0] if key != "Log"}
    table([*rows, {"Log": "All", **total}])


if __name__ == "__main__":
    main()
