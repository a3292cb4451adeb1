"""The nine splits. Each cuts a log into events to train on, and later events to ask for."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
import yaml

from benchmarks.quality import logs
from benchmarks.quality.logs import Log

HOUR, DAY = 3600, 86_400
QUERIES = 10_000
NEWS_CUT_OFF = int(pd.Timestamp("2017-10-16 14:00").timestamp())
NEWS_HOURS = 6
SEQUENCES_FROM = 1_400_000_000


@dataclass(frozen=True)
class Split:
    log: Log  # before the cut-off
    queries: pd.DataFrame  # user, item, past (a list, oldest first)
    repeats: bool = False  # whether an item that the user already had can be a target
    warm_only: bool = True  # whether only the targets that occur in training count

    def counted(self) -> pd.DataFrame:
        warm = self.queries["item"].isin(self.log.events["item"].unique())
        return self.queries[warm | (not self.warm_only)]

    def write(self, folder: Path) -> Path:
        """Writes the training log, and a config that only describes it."""
        folder.mkdir(parents=True)
        self.log.events.to_csv(folder / "events.csv", index=False)
        self.log.items.to_csv(folder / "items.csv", index=False)
        items = {"path": "items.csv", "id": "item", "features": self.log.features}
        config = {
            "log": {"path": "events.csv", "user": "user", "item": "item", "time": "time"},
            "items": items | ({"released": "published"} if "published" in self.log.items else {}),
            "exclude_seen": not self.repeats,
            "output": "run",
        }
        (folder / "config.yaml").write_text(yaml.safe_dump(config, sort_keys=False))
        return folder / "config.yaml"


def cut(log: Log, cut_off: float, repeats: bool = False) -> Split:
    """Queries are a sample of the events from `cut_off` on, by users who have a past."""
    # Tied rows are shuffled, so that their order in the file tells a model nothing.
    events = log.events.sample(frac=1, random_state=0).sort_values("time", kind="stable")
    earlier = events.groupby("user").time.rank(method="min").astype(int) - 1
    asked = (events.time >= cut_off) & (earlier > 0)
    if not repeats:
        asked &= ~events.duplicated(["user", "item"])
    queries = events[asked].sample(min(QUERIES, asked.sum()), random_state=0)
    whole = events[events.user.isin(queries.user)].groupby("user")["item"].agg(list).to_dict()
    pasts = [whole[user][:n] for user, n in zip(queries.user, earlier[queries.index], strict=True)]
    items = log.items[log.items["item"].isin(events["item"].unique())]
    before = Log(events[events.time < cut_off], items, log.features)
    return Split(before, queries.assign(past=pasts), repeats)


def last_days(
    load: Callable[[Path], Log], data: Path, validation: bool, repeats: bool = False
) -> Split:
    """Asks for the last 14 days, or for the 14 before them."""
    log = load(data)
    end = (log.events.time.max() // DAY + 1 - 14 * validation) * DAY
    return cut(_before(log, end), end - 14 * DAY, repeats)


def last_tenth(load: Callable[[Path], Log], data: Path, validation: bool) -> Split:
    log = load(data)
    if validation:
        log = _before(log, log.events.time.quantile(0.9))
    return cut(log, log.events.time.quantile(0.9))


def next_hours(data: Path, validation: bool) -> Split:
    """The catalogue holds the articles of those hours too. Validation is four days earlier."""
    cut_off = NEWS_CUT_OFF - 4 * DAY * validation
    split = cut(_before(logs.globo(data), cut_off + NEWS_HOURS * HOUR), cut_off)
    return replace(split, warm_only=False)


def last_item(name: str, data: Path, validation: bool) -> Split:
    """The papers' protocol: train on all but each user's last two items, and ask for the last.

    Validation asks for the last but one. Events get seeded times, spread over a year, in order.
    """
    sequences, log = logs.amazon(data, name)
    random, target = np.random.default_rng(0), -2 if validation else -1
    events, queries = [], []
    for user, items in sequences.items():
        times = SEQUENCES_FROM + np.sort(random.choice(365 * DAY, len(items) - 2, replace=False))
        events += [(user, *event) for event in zip(items[:-2], times, strict=True)]
        queries.append((user, items[target], items[:target]))
    log = replace(log, events=pd.DataFrame(events, columns=["user", "item", "time"]))
    return Split(log, pd.DataFrame(queries, columns=["user", "item", "past"]), warm_only=False)


def _before(log: Log, end: float) -> Log:
    return replace(log, events=log.events[log.events.time < end])


SPLITS: dict[str, Callable[[Path, bool], Split]] = {
    "movietweetings": partial(last_days, logs.movietweetings),
    "movielens-small": partial(last_tenth, logs.movielens_small),
    "online-retail": partial(last_days, logs.online_retail),
    "complete-journey": partial(last_days, logs.complete_journey),
    "online-retail-repeats": partial(last_days, logs.online_retail, repeats=True),
    "complete-journey-repeats": partial(last_days, logs.complete_journey, repeats=True),
    "globo": next_hours,
    "beauty": partial(last_item, "Beauty"),
    "toys": partial(last_item, "Toys_and_Games"),
}
