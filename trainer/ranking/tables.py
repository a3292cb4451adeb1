"""What the second stage knows of each item, as it stood at one time."""

from typing import NamedTuple

import numpy as np
import tensorflow as tf

from trainer.ops.threads import blas_threads
from trainer.ops.top import best
from trainer.trend.counts import HALF_LIVES, MINUTE, Counts
from trainer.trend.forecast import Forecast
from transforms.arrays import first_of_run
from transforms.columns import Bags
from transforms.cooccurrence.neighbours import Neighbours

HOUR = 60 * MINUTE
NEWEST = 48
ROWS_AT_ONCE = 2048
KINDS, FEWEST_OF_A_KIND = 4, 2  # An item has so many kinds, each shared by at least so many items.


def _trend(counts: Counts, _: Forecast) -> list[np.ndarray]:
    return [*np.log(counts.decayed + 0.1), np.log1p(counts.targets)]


def _age(counts: Counts, forecast: Forecast) -> list[np.ndarray]:
    """Since its release and since its first event, each with a mark where that is unknown."""
    ages = _ages(counts, forecast)
    return [part for age in ages for part in (np.arcsinh(np.nan_to_num(age)), np.isnan(age))]


def _repeat_rate(counts: Counts, _: Forecast) -> list[np.ndarray]:
    return [np.log((counts.repeats + 0.5) / (counts.positives - counts.repeats + 2))]


ITEM_SIGNALS = {
    "trend": (HALF_LIVES + 1, _trend),
    "age": (4, _age),
    "repeat rate": (1, _repeat_rate),
}
"""The signals that depend on the item alone: each one's width, and what gives its columns."""


class Tables(NamedTuple):
    """Entry 0 stands for padding and for unknown items, and entry i + 1 for the identity i."""

    signals: tf.Tensor  # [1 + N, ?]: see `ITEM_SIGNALS`
    born: tf.Tensor  # [1 + N]: the release or else the first event, in hours from now; or NaN
    kinds: tf.Tensor  # [1 + N, KINDS]: see `kinds_of`
    neighbours: tf.Tensor  # [1 + N, K]: entries
    weights: tf.Tensor  # [1 + N, K, 2]: around, and after
    newest: tf.Tensor  # entries: the items released closest to now, where release times are known


def item_columns(
    counts: Counts, forecast: Forecast, dated: np.ndarray, kinds: np.ndarray
) -> dict[str, np.ndarray]:
    """The tables that follow from the counts. `dated` marks active items with a release time."""
    age, seen_for = _ages(counts, forecast)
    signals = [part for _, columns in ITEM_SIGNALS.values() for part in columns(counts, forecast)]
    items = np.flatnonzero(dated)
    return {
        "signals": np.pad(np.array(signals, np.float32).T, [(1, 0), (0, 0)]),
        "born": np.append(np.nan, -np.where(np.isnan(age), seen_for, age)).astype(np.float32),
        "kinds": np.pad(kinds, [(1, 0), (0, 0)]),
        "newest": items[best(-np.abs(age[items]), NEWEST)].astype(np.int32) + 1,
    }


def _ages(counts: Counts, forecast: Forecast) -> tuple[np.ndarray, np.ndarray]:
    return forecast.ages() / HOUR, (counts.until - counts.first_time) / HOUR


def tables_of(columns: dict[str, np.ndarray], neighbours: Neighbours) -> Tables:
    size, width = neighbours.items.shape
    rows, weights = np.zeros((1 + size, width), np.int32), np.zeros((1 + size, width, 2), "f2")
    np.add(neighbours.items, 1, rows[1:])

    def fill(start: int) -> None:
        some = slice(start, start + ROWS_AT_ONCE)
        weights[1:][some] = tf.cast(neighbours.weights(some), tf.float16)  # Faster than NumPy's.

    with blas_threads() as (threads, _):
        list(threads.map(fill, range(0, size, ROWS_AT_ONCE)))
    near = {"neighbours": rows, "weights": weights}
    return Tables(**{name: tf.constant(array) for name, array in (columns | near).items()})


def kinds_of(features: Bags) -> np.ndarray:
    """[N, KINDS]: numbers for each item's kinds, or 0.

    They are its rarest feature tokens that other items share, after the pair of the rarest two,
    which is often a product line.
    """
    items = len(features.splits) - 1
    owner = np.repeat(np.arange(items), np.diff(features.splits))
    holders = np.bincount(features.values, minlength=features.size)[features.values]
    shared = np.flatnonzero(holders >= FEWEST_OF_A_KIND)
    shared = shared[np.argsort(owner[shared] << 32 | holders[shared], kind="stable")]
    place = np.arange(len(shared)) - first_of_run(owner[shared])
    shared, place = shared[place < KINDS], place[place < KINDS]
    kinds = np.zeros((items, KINDS), np.int32)
    kinds[owner[shared], place] = features.values[shared] + 1
    line = np.where(kinds[:, 1] > 0, kinds[:, 0].astype(np.int64) << 32 | kinds[:, 1], 0)
    kinds = np.column_stack([line, kinds[:, :-1]])
    # Numbered from 1 by how many items have them. No more kinds than items keep a number.
    names, numbers, sizes = np.unique(kinds, return_inverse=True, return_counts=True)
    ranks = np.argsort(np.argsort(-sizes * (names > 0), kind="stable")) + 1
    return np.where((names > 0) & (ranks <= items), ranks, 0).astype(np.int32)[numbers]
