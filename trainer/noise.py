"""The random draws of a training step."""

import itertools

import tensorflow as tf


class Noise:
    """Draws that depend on the seed and the step alone, so that a resumed run repeats them."""

    def __init__(self, seed: int, step: tf.Tensor, stream: tf.Tensor | int = 0) -> None:
        self._key = tf.cast(stream, tf.int64) * (1 << 40) + step
        self._draws = itertools.count(seed % (1 << 31) << 8)

    def kept(self, shape: tf.Tensor, chance: tf.Tensor | float) -> tf.Tensor:
        return tf.random.stateless_uniform(shape, self._seed()) < chance

    def dropout(self, values: tf.Tensor, rate: float, shape: tf.Tensor | None = None) -> tf.Tensor:
        kept = self.kept(tf.shape(values) if shape is None else shape, 1 - rate)
        return values * tf.where(kept, 1 / (1 - rate), 0.0)

    def integers(self, count: tf.Tensor | int, below: int) -> tf.Tensor:
        return tf.random.stateless_uniform([count], self._seed(), 0, below, tf.int32)

    def _seed(self) -> tf.Tensor:
        return tf.stack([self._key, tf.constant(next(self._draws), tf.int64)])
