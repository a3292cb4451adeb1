"""Replays public logs through the data checks: real days held, and bad days caught.

Each log is checked as a first run and day by day. A real day that is held stays out of the past of
later days, as if nobody accepted it. Each bad day, and each lasting change, is made from real days.
"""

import argparse
import tempfile
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa

from benchmarks.quality import logs
from benchmarks.timing import table
from pipeline.checks import samples
from pipeline.checks.dates import FORTNIGHT, LASTING, RECENT_DAYS, Calendar
from pipeline.checks.days import WEEK, Faults
from pipeline.checks.holding import catalogue_fault, recent_items
from pipeline.checks.measures import Traffic
from pipeline.checks.verdicts import faulty_days
from towerline.simulate import simulate

SPARE_IDS = 1_000_000  # that no real event has
SPOILED_DAYS, CHANGES = 40, 5  # of each log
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
    "simulated": simulated,
    "movietweetings": lambda data: logs.movietweetings(data).events,
    "movielens-small": lambda data: logs.movielens_small(data).events,
    "online-retail": lambda data: logs.online_retail(data).events,
    "globo": globo,
    "deskdrop": deskdrop,
    # This one alone played no part in setting the rules.
    "complete-journey": lambda data: logs.complete_journey(data).events,
}


class Replay:
    """Takes in one day at a time, as daily runs do, and checks the held days again."""

    def __init__(self, ids: pa.Array, days: Sequence[Traffic] = (), held: Iterable[int] = ()):
        self.ids, self.days, self.held = ids, list(days), set(held)

    def verdicts(self, day: Traffic) -> dict[int, Faults]:
        """What a run would hold of the recent days, if this one arrived."""
        days = [*self.days[-2 * RECENT_DAYS :], day]
        return faulty_days(self.ids, days, self.held | {day.day})

    def add(self, day: Traffic) -> Faults:
        found = self.verdicts(day)
        self.held -= {each.day for each in self.days[-FORTNIGHT:]} - found.keys()
        self.held |= found.keys() & {day.day}
        self.days.append(day)
        return found.get(day.day, {})


def traffic_of(events: pd.DataFrame, first_run: bool) -> tuple[pa.Array, list[Traffic]]:
    """Sampled as preprocessing does, with each day's events in order of time."""
    rows = events[["user", "item", "time"]].astype({"user": str, "item": str, "time": "int64"})
    rows = rows.drop_duplicates().sort_values("time", kind="stable")
    rows["day"] = (rows.time // 86_400).astype(np.int32)
    sizes = rows.day.value_counts().to_dict()
    rate = samples.rates(sizes, len(sizes) if first_run else 1)
    rows = rows[np.random.default_rng(0).random(len(rows)) < rows.day.map(rate)]
    ids, days = samples.as_traffic(pa.Table.from_pandas(rows), rate)
    spare = pa.array(np.arange(SPARE_IDS + len(ids))).cast(ids.type)
    return pa.concat_arrays([ids, spare]), days


def false_alarms(events: pd.DataFrame, show: bool) -> dict[str, int]:
    ids, days = traffic_of(events, first_run=True)
    counts = {
        "Days": len(days),
        "In a first run": len(faulty_days(ids, days, {d.day for d in days})),
    }
    ids, days = traffic_of(events, first_run=False)
    replay, alarms, filling = Replay(ids), 0, 0
    for at, day in enumerate(days):
        quarter = -(-len(day.items) // 4)
        begun = Traffic(day.day, day.events // 4, day.users[:quarter], day.items[:quarter])
        filling += day.day in replay.verdicts(begun)
        faults = [*replay.add(day).values(), *_date_faults(days[: at + 1])]
        alarms += bool(faults)
        if faults and show:
            print(np.datetime64(day.day, "D"), day.events, *faults)
    return counts | {"On arrival": alarms, "For good": len(replay.held), "A quarter full": filling}


def _date_faults(days: Sequence[Traffic]) -> list[str]:
    """Whether the newest day is held for its date, with a file for each day."""
    rows = {day.day: day.events for day in days[-4 * RECENT_DAYS :]}
    if days[-1].events < LARGE_DAY or np.diff(list(rows)[-LASTING:]).max(initial=0) <= FORTNIGHT:
        return []
    calendar = Calendar(rows, [dict([pair]) for pair in rows.items()], today=2**30)
    return ["It follows a pause."] * (calendar.last_day(days[0].day) + FORTNIGHT < days[-1].day)


def bad_days(
    day: Traffic, known: np.ndarray, spare: np.ndarray, random: np.random.Generator
) -> dict[str, Traffic]:
    """`known` holds the events that each id has had as an item so far."""
    size, items = len(day.items), np.flatnonzero(known)
    tail = items[known[items] <= np.median(known[items])]

    def with_more(users: np.ndarray, items: np.ndarray) -> Traffic:
        events = round(day.events * (1 + len(items) / size))
        return Traffic(day.day, events, np.append(day.users, users), np.append(day.items, items))

    def junk(events: int) -> Traffic:
        return with_more(random.choice(day.users, events), random.choice(tail, events))

    bot = round(size * 3 / 7)
    return {
        "Bot, 30%": with_more(random.choice(spare, bot), np.full(bot, tail[len(tail) // 2])),
        "Junk, 10x": junk(10 * size),
        "Junk, 1x": junk(size),
        "One item": replace(day, items=np.full(size, random.choice(day.items))),
        "Swapped": replace(day, users=day.items, items=day.users),
    }


class Trials:
    """Spoils and changes the real days of one log."""

    def __init__(self, events: pd.DataFrame) -> None:
        self.ids, self.days = traffic_of(events, first_run=False)
        self.random = np.random.default_rng(0)
        self.real_ids = (len(self.ids) - SPARE_IDS) // 2
        large = [at for at, day in enumerate(self.days) if day.events >= LARGE_DAY]
        self.chosen = self.random.permutation([at for at in large if at >= 3])[:SPOILED_DAYS]

    def daily(self) -> Counter[str]:
        caught = Counter(Days=len(self.chosen))
        for at in self.chosen:
            replay, known = self._before(at), self._known(at)
            for kind, bad in self._bad(at, known).items():
                caught[kind] += bad.day in replay.verdicts(bad)
            served = np.flatnonzero(known)
            cut = self.ids.take(self.random.permutation(served)[: len(served) // 20])
            recent = recent_items(self.ids, replay.days)
            caught["Catalogue cut"] += bool(catalogue_fault(recent, self.ids.take(served), cut))
        return caught

    def first_runs(self) -> Counter[str]:
        """Of two weeks, in which the bad day is by turns the first and the eighth."""
        caught = Counter[str]()
        for turn, at in enumerate(self.chosen[self.chosen < len(self.days) - WEEK]):
            start = max(at - turn % 2 * WEEK, 0)
            caught["Days"] += 1
            for kind, bad in self._bad(at, self._known(at)).items():
                days = [*self.days[start:at], bad, *self.days[at + 1 : start + 2 * WEEK]]
                caught[kind] += bad.day in faulty_days(self.ids, days, {day.day for day in days})
        return caught

    def lasting(self) -> Counter[str]:
        """The days that are held after a week of each change."""
        held = Counter[str]()
        for at in self.chosen[self.chosen <= len(self.days) - WEEK][:CHANGES]:
            week, known = self.days[at : at + WEEK], self._known(at)
            bad = [self._bad(each, known) for each in range(at, at + WEEK)]
            changes = {
                "Traffic, 10x": [replace(day, events=10 * day.events) for day in week],
                "New user ids": [replace(day, users=day.users + self.real_ids) for day in week],
                "New item ids": [replace(day, items=day.items + self.real_ids) for day in week],
                "Bot, 30%": [each["Bot, 30%"] for each in bad],
                "Swapped": [each["Swapped"] for each in bad],
            }
            eve = self.days[at - 1]
            evening = Traffic(eve.day, min(eve.events, 100), eve.users[-100:], eve.items[-100:])
            held["Days"] += WEEK
            held["After a thin start"] += _held_after(Replay(self.ids, [evening]), week)
            for kind, days in changes.items():
                held[kind] += _held_after(self._before(at), days)
        return held

    def _before(self, at: int) -> Replay:
        return Replay(self.ids, self.days[max(at - RECENT_DAYS, 0) : at])

    def _known(self, at: int) -> np.ndarray:
        return np.bincount(np.concatenate([day.items for day in self.days[:at]]))

    def _bad(self, at: int, known: np.ndarray) -> dict[str, Traffic]:
        spare = np.arange(len(self.ids) - SPARE_IDS, len(self.ids))
        return bad_days(self.days[at], known, spare, self.random)


def _held_after(replay: Replay, days: Iterable[Traffic]) -> int:
    for day in days:
        replay.add(day)
    return len(replay.held)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, required=True, help="the folder of public logs")
    parser.add_argument("--logs", nargs="+", choices=LOGS, default=list(LOGS))
    parser.add_argument("--quick", action="store_true", help="the first two logs only")
    parser.add_argument("--show", action="store_true", help="print why each real day was held")
    options = parser.parse_args()
    tables: dict[str, list[dict]] = defaultdict(list)
    for name in options.logs[: 2 if options.quick else None]:
        events = LOGS[name](options.data)
        trials = Trials(events)
        for title, counts in {
            "Real days held": false_alarms(events, options.show),
            "Bad days caught on arrival": trials.daily(),
            "Bad days caught in a first run": trials.first_runs(),
            "Days held after a week of a lasting change": trials.lasting(),
        }.items():
            tables[title].append({"Log": name, **counts})
    for title, rows in tables.items():
        total = {key: sum(row[key] for row in rows) for key in rows[0] if key != "Log"}
        print(f"\n{title}\n")
        table([*rows, {"Log": "All", **total}])


if __name__ == "__main__":
    main()
