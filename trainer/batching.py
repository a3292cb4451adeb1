"""Turns a buffer of examples into batches."""

from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar

import numpy as np
import pyarrow as pa

from trainer.batch import Asked, Batch, Lists
from trainer.popularity import Popularity, Timeline
from trainer.settings import Settings
from transforms.arrays import stable_order, windows
from transforms.dataset import Dataset
from transforms.negatives import balanced_negatives

SEEN_ITEMS = 1000  # The most that one example keeps out of its negatives.
SEEN_EVENTS = 20_000_000  # How far back they are looked for.
GATHER_ROWS = 1 << 13

T = TypeVar("T")


class Pasts:
    """When each user first had each item."""

    def __init__(self, dataset: Dataset) -> None:
        since = Timeline(dataset).before(dataset.days[-1].last_time, SEEN_EVENTS)
        parts = [(np.zeros(0, np.int32), np.zeros(0, np.int32), np.zeros(0, np.int64))]
        for events in dataset.interaction_batches(since):
            first = events.label & ~events.repeat & (events.user >= 0)
            parts.append((events.user[first], events.item[first], events.time[first]))
        user, item, time = map(np.concatenate, zip(*parts, strict=True))
        by_time = np.argsort(time, kind="stable")
        by_user = stable_order(user[by_time])
        self._times = time[by_time]
        # Rows are in order of time, so "before a time" is "before a row", which packs with a user.
        self._keys = user[by_time][by_user].astype(np.int64) << 32 | by_user
        self._items = item[by_time][by_user]

    def before(self, user: np.ndarray, time: np.ndarray) -> Lists:
        user = user.astype(np.int64) << 32
        starts, stops = np.searchsorted(
            self._keys, [user, user | np.searchsorted(self._times, time)]
        )
        splits, positions = windows(np.maximum(starts, stops - SEEN_ITEMS), stops)
        return Lists(splits.astype(np.int32), self._items[positions])


def batches(
    buffer: pa.RecordBatch,
    order: np.ndarray,
    settings: Settings,
    popularity: Popularity,
    pasts: Pasts | None,
    rng: np.random.Generator,
) -> Iterator[Batch]:
    """The buffer's rows in `order`, in batches of nearly equal size."""
    negative = np.full(len(buffer), -1, np.int32)
    if settings.negatives == "balanced":
        negative = _balanced(buffer["user"].to_numpy(), buffer["item"].to_numpy(), rng)
    steps = -(-len(order) // settings.batch_size)
    edges = np.arange(steps + 1) * len(order) // max(steps, 1)
    stride = max(GATHER_ROWS // settings.batch_size, 1)
    for first in range(0, steps, stride):
        cuts = edges[first : first + stride + 1]
        rows = order[cuts[0] : cuts[-1]]
        several = _batch(buffer.take(rows), negative[rows], popularity, pasts)
        for start, stop in zip(cuts[:-1] - cuts[0], cuts[1:] - cuts[0], strict=True):
            yield several.rows(start, stop)


def ahead(items: Iterator[T]) -> Iterator[T]:
    """Prepares the next item in a thread while this one is in use."""
    with ThreadPoolExecutor(1) as pool:
        coming = pool.submit(next, items, None)
        while (item := coming.result()) is not None:
            coming = pool.submit(next, items, None)
            yield item


def _batch(
    rows: pa.RecordBatch, negative: np.ndarray, popularity: Popularity, pasts: Pasts | None
) -> Batch:
    user, item, seed_item, time, reward, label = (
        rows[name].to_numpy(zero_copy_only=False)
        for name in ("user", "item", "seed_item", "time", "reward", "label")
    )
    lists = (
        Lists(rows[name].offsets.to_numpy(), rows[name].values.to_numpy())
        for name in ("history", "context_values", "context_weights")
    )
    nothing = Lists(np.zeros(len(rows) + 1, np.int32), np.zeros(0, np.int32))
    return Batch(
        Asked(user, seed_item, *lists),
        item,
        np.where(label, popularity.rewards.weights(reward), np.float32(1)),
        label,
        popularity.period(time),
        negative,
        nothing if pasts is None else pasts.before(user, time),
    )


def _balanced(user: np.ndarray, item: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Deals each user's balanced negatives out to their examples. Each anonymous row is a user."""
    user = np.where(user >= 0, user, user.max() + 1 + np.arange(len(user)))
    drawn = balanced_negatives(user, item, int(rng.integers(1 << 31)))
    rows = rng.permutation(len(user))
    rows = rows[stable_order(user[rows])]
    starts, stops = (np.searchsorted(drawn.users, user[rows], side) for side in ("left", "right"))
    turn = np.arange(len(rows)) - np.searchsorted(user[rows], user[rows])
    dealt = stops > starts
    negative = np.full(len(user), -1, np.int32)
    negative[rows[dealt]] = drawn.items[starts[dealt] + turn[dealt] % (stops - starts)[dealt]]
    return negative
