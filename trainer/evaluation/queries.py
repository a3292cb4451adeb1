"""Held-out events as queries: who asked, what they had before, and what they chose."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np

from transforms.arrays import groups, windows
from transforms.columns import Bags, Interactions
from transforms.dataset import Dataset

PER_QUERY = ("user", "item", "time", "seed_item", "past_starts", "past_ends")


class Seen(NamedTuple):
    """What one user already had: query `rows[i]` had `items[:counts[i]]`, all distinct."""

    rows: np.ndarray
    items: np.ndarray
    counts: np.ndarray


@dataclass(frozen=True)
class Queries:
    """Query q asks for `item[q]`, after the events `past_items[past_starts[q]:past_ends[q]]`.

    A user's queries share one copy of that user's past, oldest first, and differ in its end.
    """

    user: np.ndarray
    item: np.ndarray
    time: np.ndarray
    seed_item: np.ndarray
    past_starts: np.ndarray
    past_ends: np.ndarray
    past_items: np.ndarray
    context: Bags | None = None

    def __len__(self) -> int:
        return len(self.item)

    def take(self, rows: np.ndarray) -> Self:
        context = None if self.context is None else _take_bags(self.context, rows)
        columns = {name: getattr(self, name)[rows] for name in PER_QUERY}
        return replace(self, context=context, **columns)

    def histories(self, length: int) -> tuple[np.ndarray, np.ndarray]:
        """Each query's latest `length` events, oldest first, as row splits and items."""
        starts = np.maximum(self.past_starts, self.past_ends - length)
        splits, positions = windows(starts, self.past_ends)
        return splits, self.past_items[positions]

    @cached_property
    def seen(self) -> list[Seen]:
        """The distinct items in the past, for each user who has any."""
        rows = np.flatnonzero(self.past_ends > self.past_starts)
        users = []
        for start, positions in groups(self.past_starts[rows]):
            own = rows[positions]
            lengths = self.past_ends[own] - start
            past = self.past_items[start : start + lengths.max()]
            first_met = np.sort(np.unique(past, return_index=True)[1])
            users.append(Seen(own, past[first_met], np.searchsorted(first_met, lengths)))
        return users

    def to_arrays(self) -> dict[str, np.ndarray]:
        arrays = {name: getattr(self, name) for name in (*PER_QUERY, "past_items")}
        if self.context is not None:
            arrays |= {f"context_{name}": np.asarray(a) for name, a in vars(self.context).items()}
        return arrays

    @classmethod
    def from_arrays(cls, arrays: Mapping[str, np.ndarray]) -> Self:
        context = None
        if "context_size" in arrays:
            splits, values, weights, size = (
                arrays[f"context_{name}"] for name in ("splits", "values", "weights", "size")
            )
            context = Bags(splits, values, weights, int(size))
        return cls(context=context, **{name: arrays[name] for name in (*PER_QUERY, "past_items")})


def held_out(
    dataset: Dataset,
    since: int | None,
    until: int | None,
    exclude_seen: bool,
    limit: int,
    seed: int,
) -> Queries:
    """A seeded sample of the events in [since, until) that a recommendation could have hit."""
    events = dataset.interactions(since, until)
    wanted = events.label & dataset.catalogue().active[events.item]
    if exclude_seen:
        wanted &= ~events.repeat
    rows = np.flatnonzero(wanted)
    if len(rows) > limit:
        rows = np.sort(np.random.default_rng(seed).choice(rows, limit, replace=False))
    context = _take_bags(dataset.contexts(since, until), rows) if dataset.context_size else None
    asked = (column[rows] for column in (events.user, events.item, events.time, events.seed_item))
    user, item, time, seed_item = asked
    return Queries(user, item, time, seed_item, *_pasts(dataset, events, rows), context)


def _pasts(
    dataset: Dataset, events: Interactions, rows: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Reads each user's past once, up to their last query, and cuts it back for earlier ones."""
    starts, ends = np.zeros((2, len(rows)), np.int64)
    known = np.flatnonzero(events.user[rows] >= 0)
    if not len(known):
        return starts, ends, np.zeros(0, np.int32)
    rows = rows[known]
    users, owner = np.unique(events.user[rows], return_inverse=True)
    last = np.zeros(len(users), np.int64)
    np.maximum.at(last, owner, rows)
    splits, items = dataset.pasts(users, events.time[last])

    # Among positives sorted by (user, moment), two keys lie as far apart as events between them.
    moment = np.searchsorted(events.time, events.time)
    keys = events.user.astype(np.int64) * len(moment) + moment
    positives = np.sort(keys[events.label])
    later = np.searchsorted(positives, keys[last])[owner] - np.searchsorted(positives, keys[rows])
    starts[known], ends[known] = splits[owner], splits[owner + 1] - later
    return starts, ends, items


def _take_bags(bags: Bags, rows: np.ndarray) -> Bags:
    splits, positions = windows(bags.splits[:-1][rows], bags.splits[1:][rows])
    return Bags(splits, bags.values[positions], bags.weights[positions], bags.size)
