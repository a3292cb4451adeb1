"""History encoders: Keras layers that turn a user's history into one or a few vectors."""

from dataclasses import dataclass

import numpy as np
import tensorflow as tf

from trainer.inputs.history import DistinctPast, Latest
from trainer.ops.ranges import column, row_sums

# An event's weight in a pool starts as (1 + events since) ** −rate, and is then learned.
DECAY_RATES = (2.0, 1.0, 0.3)


@dataclass(frozen=True)
class EmbeddedHistory:
    """What an encoder is called with. The items of `latest` and `past` are rows of `vectors`."""

    vectors: tf.Tensor  # [n, d]
    latest: Latest
    past: DistinctPast
    length: int  # the most events that a query has in `latest`

    @property
    def queries(self) -> tf.Tensor:
        return tf.size(self.past.sizes)

    def padded(self) -> tuple[tf.Tensor, tf.Tensor]:
        """The latest events' vectors [B, length, d], newest first, and a mask [B, length]."""
        cells, shape = tf.stack([self.latest.row, self.latest.age], 1), [self.queries, self.length]
        rows = tf.ensure_shape(tf.scatter_nd(cells, self.latest.items + 1, shape), [None, shape[1]])
        return tf.gather(tf.pad(self.vectors, [[1, 0], [0, 0]]), rows), rows > 0


class Encoder(tf.keras.layers.Layer):
    """`call` takes an `EmbeddedHistory`, and returns [B, d] or [B, vectors, d]."""

    reads_past = False
    """Whether it reads `history.past`. Otherwise that is left empty, which saves time."""

    def __init__(self, dimensions: int, length: int) -> None:
        super().__init__()
        self.dimensions, self.length = dimensions, length


class MeanPool(Encoder):
    """The paper's history: the mean of the latest events."""

    def call(self, history: EmbeddedHistory) -> tf.Tensor:
        latest = history.latest
        sums, counts = _sums(history.vectors, latest.items, latest.row, history.queries)
        return sums / tf.maximum(counts, 1)[:, None]


class RecencyPools(Encoder):
    """Three sums of the latest events that forget at different rates, and one of the whole past.

    Events are summed in bands by age (the last, the one before, 2 more, 4 more...), and the pools
    mix those sums. So each event is added once, and order costs no more than a mean.
    """

    reads_past = True

    def __init__(self, dimensions: int, length: int) -> None:
        super().__init__(dimensions, length)
        ages = np.arange(length)
        band = np.ceil(np.log2(ages + 1)).astype(np.int32)
        self.bands = int(band.max()) + 1
        self.band_of_age = self.bands - 1 - band  # Oldest first, as the events are.
        mean_age = (np.bincount(band, ages) / np.bincount(band))[::-1]
        self.log_weights = tf.Variable(-np.outer(DECAY_RATES, np.log1p(mean_age)), dtype=tf.float32)

    def call(self, history: EmbeddedHistory) -> tf.Tensor:
        """[B, 4, d]. The three recent pools together weigh as much as the fourth.

        A sum is divided by its weights' norm. Noise then stays level as a history grows, and a
        steady taste stands out.
        """
        latest, past, cells = history.latest, history.past, self.bands + 1
        # Each query has a cell for each band, and its past has one more, after all the bands.
        queries, banded = history.queries, history.queries * self.bands
        cell = latest.row * self.bands + tf.gather(self.band_of_age, latest.age)
        items = tf.concat([latest.items, past.items], 0)
        cell = tf.concat([cell, banded + past.row], 0)
        (bands, whole), (counts, sampled) = (
            tf.split(part, [banded, queries], num=2)
            for part in _sums(history.vectors, items, cell, queries * cells)
        )
        weights, pools = tf.exp(self.log_weights), len(DECAY_RATES)
        squares = tf.matmul(tf.square(weights), tf.reshape(counts, [-1, self.bands]), False, True)
        # One plain matmul over all rows: a batched one costs 0.1 ms however small it is.
        bands = tf.transpose(tf.reshape(bands, [-1, self.bands, self.dimensions]), [1, 0, 2])
        recent = tf.matmul(weights, tf.reshape(bands, [self.bands, -1]))
        recent = tf.reshape(recent, [pools, -1, self.dimensions])
        recent *= tf.expand_dims(tf.math.rsqrt(squares + 1e-6) / pools, 2)
        whole *= column(tf.sqrt(past.sizes) / tf.maximum(sampled, 1))
        return tf.stack([*tf.unstack(recent), whole], 1)


def _sums(
    vectors: tf.Tensor, items: tf.Tensor, cell: tf.Tensor, cells: tf.Tensor
) -> tuple[tf.Tensor, tf.Tensor]:
    """The sum and the count of the items in each cell."""
    counts = tf.math.unsorted_segment_sum(tf.ones_like(cell, tf.float32), cell, cells)
    return row_sums(vectors, items, cell, cells), counts
