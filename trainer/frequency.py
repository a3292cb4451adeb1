"""The chance that an item is in a batch, estimated from the stream (Yi et al. 2019)."""

import tensorflow as tf

from trainer.ops.variables import untrained


class StreamingFrequency(tf.keras.layers.Layer):
    """Tracks the mean number of steps between two batches that hold an item.

    For item y at step t, in each of `hashes` pairs of arrays:

        gap[h(y)] ← (1 − α)·gap[h(y)] + α·(t − last[h(y)]),    last[h(y)] ← t

    A collision can only shorten a gap, so the estimate is 1 / the longest one.

    Args:
        buckets: The length of each array.
        hashes: How many independently hashed pairs of arrays there are.
        alpha: How fast old gaps are forgotten.
        initial_gap: A starting value to forget at the rate α, as in the paper. That takes hundreds
            of hits, so by default hit n weighs max(α, 1/n) and an item never hit has chance 0.
    """

    def __init__(
        self,
        buckets: int = 1 << 20,
        hashes: int = 3,
        alpha: float = 0.01,
        initial_gap: float | None = None,
    ) -> None:
        super().__init__()
        self.buckets, self.hashes, self.alpha = buckets, hashes, alpha
        size = [hashes * buckets]
        self.step = untrained(tf.zeros([], tf.int64))
        self.last = untrained(tf.zeros(size, tf.int64))
        self.gap = untrained(tf.fill(size, float(initial_gap or 0)))
        self.hits = untrained(tf.fill(size, 1 / alpha if initial_gap else 0.0))

    def update(self, ids: tf.Tensor) -> None:
        """Counts one batch. An id counts once however often it occurs: this estimates inclusion."""
        step = self.step + 1
        slots = tf.unique(tf.reshape(self._slots(ids), [-1])).y
        hits = tf.minimum(tf.gather(self.hits, slots) + 1, 1 / self.alpha)
        gap = tf.gather(self.gap, slots)
        gap += (tf.cast(step - tf.gather(self.last, slots), tf.float32) - gap) / hits
        self._write(slots, gap, hits, step)
        self.step.assign(step)

    def warm(self, ids: tf.Tensor, probability: tf.Tensor) -> None:
        """Starts distinct `ids` from known chances, which later batches then move at the rate α."""
        slots, slot_of = tf.unique(tf.reshape(self._slots(ids), [-1]))
        shared = tf.repeat(tf.cast(probability, tf.float32), self.hashes)
        gap = 1 / tf.math.unsorted_segment_max(shared, slot_of, tf.size(slots))
        self._write(slots, gap, tf.fill(tf.shape(gap), 1 / self.alpha), self.step + 0)

    def call(self, ids: tf.Tensor) -> tf.Tensor:
        """[n] integer or string ids → [n] chances."""
        gaps = tf.gather(self.gap, self._slots(ids))
        ever_hit = tf.reduce_min(gaps, axis=1) > 0
        return tf.where(ever_hit, 1 / tf.maximum(tf.reduce_max(gaps, axis=1), 1.0), 0.0)

    def _write(self, slots: tf.Tensor, gap: tf.Tensor, hits: tf.Tensor, step: tf.Tensor) -> None:
        self.gap.scatter_update(tf.IndexedSlices(gap, slots))
        self.hits.scatter_update(tf.IndexedSlices(hits, slots))
        self.last.scatter_update(tf.IndexedSlices(tf.fill(tf.shape(slots), step), slots))

    def _slots(self, ids: tf.Tensor) -> tf.Tensor:
        """[n] → [n, hashes] positions in the arrays, which lie end to end."""
        ids = tf.convert_to_tensor(ids)
        keys = _digest(ids if ids.dtype == tf.string else tf.cast(ids, tf.int64))
        which = tf.range(self.hashes, dtype=tf.int64)
        digests = _digest(tf.reshape(tf.bitwise.bitwise_xor(keys[:, None], which), [-1]))
        return tf.reshape(digests, [-1, self.hashes]) % self.buckets + which * self.buckets


def _digest(values: tf.Tensor) -> tf.Tensor:
    return tf.bitcast(tf.fingerprint(values), tf.int64)
