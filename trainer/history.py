"""A user's history as a few vectors, each with its own taste for recency."""

from typing import NamedTuple

import numpy as np
import tensorflow as tf

from trainer.noise import Noise
from trainer.settings import Settings

DROPOUT = 0.2
# An event's weight in a pool starts as (1 + events since) ** −rate, and is then learned.
DECAY_RATES = (2.0, 1.0, 0.3)


class Events(NamedTuple):
    """The events of a batch's histories, flat."""

    items: tf.Tensor
    cell: tf.Tensor  # row × bands + band, ascending


class HistoryPools(tf.Module):
    """Sums events in bands by age (the last, the one before, 2 more, 4 more...) and mixes the sums.

    Each event is added once however many pools there are, so order costs no more than a mean.
    The paper's preset has one band and one pool: the mean.
    """

    def __init__(self, settings: Settings) -> None:
        ages = np.arange(settings.history)
        band = np.zeros_like(ages) if settings.paper else np.ceil(np.log2(ages + 1)).astype(int)
        self.bands = int(band.max()) + 1
        self.band_of_age = tf.constant(self.bands - 1 - band, tf.int32)  # Oldest first, as events.
        self.size = 1 if settings.paper else len(DECAY_RATES)
        self.log_weights = None
        if not settings.paper:
            mean_age = (np.bincount(band, ages) / np.bincount(band))[::-1]
            start = -np.outer(DECAY_RATES, np.log1p(mean_age)).astype(np.float32)
            self.log_weights = tf.Variable(start, name="history/log_weights")

    def events(self, history: tf.RaggedTensor, noise: Noise | None = None) -> Events:
        """`history` is [B, ?], oldest first, and no longer than `Settings.history`."""
        row = tf.cast(history.value_rowids(), tf.int32)
        age = tf.gather(tf.cast(history.row_limits(), tf.int32), row) - 1 - tf.range(tf.size(row))
        events = self.placed(history.values, row, age)
        if noise is None or self.log_weights is None:
            return events
        kept = tf.where(noise.kept(tf.shape(row), 1 - DROPOUT))[:, 0]
        return Events(tf.gather(events.items, kept), tf.gather(events.cell, kept))

    def placed(self, items: tf.Tensor, row: tf.Tensor, age: tf.Tensor) -> Events:
        """`age` is how many of its row's events follow an event."""
        return Events(items, row * self.bands + tf.gather(self.band_of_age, age))

    def __call__(self, vectors: tf.Tensor, events: Events, rows: tf.Tensor) -> tf.Tensor:
        """[rows, pools, d], where `events.items` are positions in `vectors` [n, d]."""
        cells, width = rows * self.bands, vectors.shape[1]
        if self.log_weights is None:
            mean = tf.sparse.segment_mean(vectors, events.items, events.cell, num_segments=cells)
            return tf.reshape(mean, [-1, 1, width])
        sums = tf.sparse.segment_sum(vectors, events.items, events.cell, num_segments=cells)
        counts = tf.math.unsorted_segment_sum(
            tf.ones_like(events.cell, tf.float32), events.cell, cells
        )
        weights = tf.exp(self.log_weights)
        # Dividing by the weights' norm keeps noise level, so a steady taste stands out as it grows.
        squares = tf.matmul(
            tf.square(weights), tf.reshape(counts, [-1, self.bands]), transpose_b=True
        )
        # One plain matmul over all rows: a batched one costs 0.1 ms however small it is.
        by_band = tf.transpose(tf.reshape(sums, [-1, self.bands, width]), [1, 0, 2])
        pools = tf.matmul(weights, tf.reshape(by_band, [self.bands, -1]))
        pools = (
            tf.reshape(pools, [self.size, -1, width]) * tf.math.rsqrt(squares + 1e-6)[:, :, None]
        )
        return tf.transpose(pools, [1, 0, 2])
