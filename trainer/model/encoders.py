"""A user's history as a few vectors: the latest events by recency, and all items ever had."""

from typing import NamedTuple, Self

import numpy as np
import tensorflow as tf

from trainer.inputs.batch import row_ids
from trainer.model.noise import Noise
from trainer.ops.sums import row_sums

DROPOUT = 0.1
# An event's weight in a pool starts as (1 + events since) ** −rate, and is then learned.
DECAY_RATES = (2.0, 1.0, 0.3)
PAST_EVENTS = 2000  # How far back a query's distinct items are taken from.
PAST_ITEMS = 1000  # The most that a training example knows of.
PAST_SAMPLE = 48  # How many of those a training step reads.


class Histories(NamedTuple):
    """The histories of a batch, flat. Rows ascend, and a row's events are oldest first."""

    items: tf.Tensor  # of the latest events
    row: tf.Tensor
    age: tf.Tensor  # how many of its row's events follow an event
    past_items: tf.Tensor  # each row's distinct items, or a sample of them
    past_row: tf.Tensor
    past_sizes: tf.Tensor  # [B]: how many distinct items each row has

    @classmethod
    def of(cls, latest: tf.RaggedTensor, past: tf.RaggedTensor, noise: Noise | None) -> Self:
        """With `noise`, drops some of the events, and takes an even sample of each past."""
        items, row = latest.values, row_ids(latest)
        age = tf.gather(latest.row_limits(), row) - 1 - tf.range(tf.size(row))
        sizes = tf.cast(past.row_lengths(), tf.float32)
        if noise is None:
            return cls(items, row, age, past.values, row_ids(past), sizes)
        kept = tf.where(noise.uniform(tf.shape(row)) >= DROPOUT)[:, 0]
        taken = tf.minimum(tf.math.ceil(sizes * (1 - DROPOUT)), PAST_SAMPLE)
        turns = tf.ragged.range(tf.cast(taken, tf.int32), row_splits_dtype=tf.int32)
        past_row = row_ids(turns)
        # Each draw has a stretch of the past to itself.
        share = tf.cast(turns.values, tf.float32) + 0.999 * noise.uniform(tf.shape(past_row))
        offset = tf.cast(share * tf.gather(sizes / tf.maximum(taken, 1), past_row), tf.int32)
        sample = tf.gather(past.values, tf.gather(past.row_starts(), past_row) + offset)
        items, row, age = (tf.gather(part, kept) for part in (items, row, age))
        return cls(items, row, age, sample, past_row, sizes)


class MeanPool(tf.Module):
    """The paper's history: the mean of the latest events."""

    size = 1

    def __call__(self, vectors: tf.Tensor, histories: Histories) -> list[tf.Tensor]:
        rows = tf.size(histories.past_sizes)
        (sums,), (counts,) = _sums(vectors, [histories.items], [histories.row], [rows])
        return [sums / tf.maximum(counts, 1)[:, None]]


class RecencyPools(tf.Module):
    """Three sums of the latest events that forget at different rates, and one of the whole past.

    Events are summed in bands by age (the last, the one before, 2 more, 4 more...), and the pools
    mix those sums. So each event is added once, and order costs no more than a mean.
    """

    size = len(DECAY_RATES) + 1

    def __init__(self, length: int) -> None:
        ages = np.arange(length)
        band = np.ceil(np.log2(ages + 1)).astype(int)
        self.bands = int(band.max()) + 1
        self.band_of_age = tf.constant(self.bands - 1 - band, tf.int32)  # Oldest first, as events.
        mean_age = (np.bincount(band, ages) / np.bincount(band))[::-1]
        start = -np.outer(DECAY_RATES, np.log1p(mean_age)).astype(np.float32)
        self.log_weights = tf.Variable(start, name="history/log_weights")

    def __call__(self, vectors: tf.Tensor, histories: Histories) -> list[tf.Tensor]:
        """Each [B, d], where the histories' items are positions in `vectors` [n, d].

        A sum is divided by its weights' norm. Noise then stays level as a history grows, and a
        steady taste stands out.
        """
        rows, width = tf.size(histories.past_sizes), vectors.shape[1]
        cell = histories.row * self.bands + tf.gather(self.band_of_age, histories.age)
        (sums, past), (counts, sampled) = _sums(
            vectors,
            [histories.items, histories.past_items],
            [cell, rows * self.bands + histories.past_row],
            [rows * self.bands, rows],
        )
        weights = tf.exp(self.log_weights)
        squares = tf.matmul(
            tf.square(weights), tf.reshape(counts, [-1, self.bands]), transpose_b=True
        )
        # One plain matmul over all rows: a batched one costs 0.1 ms however small it is.
        by_band = tf.transpose(tf.reshape(sums, [-1, self.bands, width]), [1, 0, 2])
        pools = tf.matmul(weights, tf.reshape(by_band, [self.bands, -1]))
        pools = tf.reshape(pools, [len(DECAY_RATES), -1, width])
        recent = tf.unstack(pools * tf.math.rsqrt(squares + 1e-6)[:, :, None])
        scale = tf.sqrt(tf.minimum(histories.past_sizes, PAST_ITEMS)) / tf.maximum(sampled, 1)
        return [*recent, past * scale[:, None]]


def _sums(
    vectors: tf.Tensor, items: list[tf.Tensor], cells: list[tf.Tensor], sizes: list[tf.Tensor]
) -> tuple[list[tf.Tensor], list[tf.Tensor]]:
    """The sum and the count of the items in each cell, for several runs of cells in one op."""
    item, cell, count = tf.concat(items, 0), tf.concat(cells, 0), sum(sizes[1:], sizes[0])
    sums = row_sums(vectors, item, cell, count)
    counts = tf.math.unsorted_segment_sum(tf.ones_like(cell, tf.float32), cell, count)
    return tf.split(sums, sizes, num=len(sizes)), tf.split(counts, sizes, num=len(sizes))
