"""The events that the model must predict, and those held out as queries: who asked, after what."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np

from transforms.arrays import groups, windows
from transforms.columns import Bags
from transforms.dataset import Dataset
from transforms.pasts import Pasts
from transforms.storage.arrays import Arrays, prefixed, within

REWARD_QUANTILE = 0.999
PER_QUERY = ("user", "item", "time", "seed_item", "past_starts", "past_ends")


def is_target(
    label: np.ndarray, reward: np.ndarray, repeat: np.ndarray, exclude_seen: bool
) -> np.ndarray:
    return label & (reward > 0) & ~(repeat & exclude_seen)


@dataclass(frozen=True)
class Rewards:
    """Rewards are capped, so that one cannot swamp the rest, and scaled to a mean of 1."""

    cap: float
    mean: float

    @classmethod
    def of(cls, rewards: np.ndarray) -> Self:
        rewards = rewards[rewards > 0]
        if not len(rewards):
            return cls(np.inf, 1.0)
        cap = float(np.quantile(rewards, REWARD_QUANTILE, method="lower"))
        return cls(cap, float(np.minimum(rewards, cap).mean()))

    def weights(self, rewards: np.ndarray) -> np.ndarray:
        return (np.minimum(rewards, self.cap) / self.mean).astype(np.float32)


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
    past_types: np.ndarray | None = None  # beside `past_items`, where the log has event types
    reward: np.ndarray | None = None  # It is not stored.

    def __len__(self) -> int:
        return len(self.item)

    def take(self, rows: np.ndarray) -> Self:
        context = None if self.context is None else _take_bags(self.context, rows)
        columns = {name: getattr(self, name)[rows] for name in PER_QUERY}
        reward = None if self.reward is None else self.reward[rows]
        return replace(self, context=context, reward=reward, **columns)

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

    def to_arrays(self) -> Arrays:
        arrays = {name: getattr(self, name) for name in (*PER_QUERY, "past_items", "past_types")}
        if self.context is not None:
            arrays |= prefixed("context_", vars(self.context))
        return {name: np.asarray(array) for name, array in arrays.items() if array is not None}

    @classmethod
    def from_arrays(cls, arrays: Mapping[str, np.ndarray]) -> Self:
        context = None
        if bags := within(arrays, "context_"):
            context = Bags(bags["splits"], bags["values"], bags["weights"], int(bags["size"]))
        columns = {name: arrays[name] for name in (*PER_QUERY, "past_items")}
        return cls(context=context, past_types=arrays.get("past_types"), **columns)


def held_out(
    dataset: Dataset,
    since: int | None,
    until: int | None,
    exclude_seen: bool,
    limit: int,
    seed: int,
    pasts: Pasts | None = None,
) -> Queries:
    """A seeded sample of the events in [since, until) that the model is asked to predict.

    Those are the positives with a reward, on items that may be recommended to their user.
    A caller that holds the data set's `pasts` spares reading them again.
    """
    events = dataset.interactions(since, until)
    wanted = is_target(events.label, events.reward, events.repeat, exclude_seen)
    rows = np.flatnonzero(wanted & dataset.catalogue().active[events.item])
    if len(rows) > limit:
        rows = np.sort(np.random.default_rng(seed).choice(rows, limit, replace=False))
    context = _take_bags(dataset.contexts(since, until), rows) if dataset.context_size else None
    asked = (column[rows] for column in (events.user, events.item, events.time, events.seed_item))
    user, item, time, seed_item = asked

    # Each user's past is copied once, up to their last query.
    pasts = pasts or dataset.user_pasts(user[user >= 0])
    starts, ends = pasts.before(user, time)
    firsts, owner = np.unique(starts, return_inverse=True)
    lasts = firsts.copy()
    np.maximum.at(lasts, owner, ends)
    splits, kept = windows(firsts, lasts)
    past = splits[owner], splits[owner] + ends - starts, pasts.items[kept]
    types = None if pasts.types is None else pasts.types[kept]
    return Queries(user, item, time, seed_item, *past, context, types, events.reward[rows])


def _take_bags(bags: Bags, rows: np.ndarray) -> Bags:
    splits, positions = windows(bags.splits[:-1][rows], bags.splits[1:][rows])
    return Bags(splits, bags.values[positions], bags.weights[positions], bags.size)
