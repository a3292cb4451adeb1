"""Turns a buffer of examples into batches."""

from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar

import numpy as np
import pyarrow as pa

from trainer.inputs.batch import Batch, QueryInputs, Tokens
from trainer.settings import Settings
from trainer.trend.counts import Counts
from transforms.arrays import stable_order
from transforms.negatives import balanced_negatives
from transforms.pasts import Pasts

GATHER_ROWS = 1 << 13

T = TypeVar("T")


def batches(
    buffer: pa.RecordBatch,
    order: np.ndarray,
    settings: Settings,
    counts: Counts,
    pasts: Pasts,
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
        several = _batch(buffer.take(rows), negative[rows], counts, pasts)
        for start, stop in zip(cuts[:-1] - cuts[0], cuts[1:] - cuts[0], strict=True):
            yield several.rows(start, stop)


def ahead(items: Iterator[T]) -> Iterator[T]:
    """Prepares the next item in a thread while this one is in use."""
    with ThreadPoolExecutor(1) as pool:
        coming = pool.submit(next, items, None)
        while (item := coming.result()) is not None:
            coming = pool.submit(next, items, None)
            yield item


def _batch(rows: pa.RecordBatch, negative: np.ndarray, counts: Counts, pasts: Pasts) -> Batch:
    user, item, seed_item, time, reward, label = (
        rows[name].to_numpy(zero_copy_only=False)
        for name in ("user", "item", "seed_item", "time", "reward", "label")
    )
    values, weights = rows["context_values"], rows["context_weights"]
    context = Tokens(values.offsets.to_numpy(), values.values.to_numpy(), weights.values.to_numpy())
    return Batch(
        QueryInputs(user, seed_item, *pasts.before(user, time), context),
        item,
        np.where(label, counts.rewards.weights(reward), np.float32(1)),
        label,
        counts.period(time),
        negative,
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
