"""The random draws of a training step."""

import itertools

import tensorflow as tf


class Noise:
    """Draws that depend on the seed and the step alone, so that a resumed run repeats them."""

    def __init__(self, seed: int, step: tf.Tensor, stream: tf.Tensor | int = 0) -> None:
        self._key = tf.cast(stream, tf.int64) * (1 << 40) + step
        self._draws = itertools.count(seed << 8)

    def uniform(self, shape: tf.Tensor) -> tf.Tensor:
        return tf.random.stateless_uniform(shape, self._seed())

    def dropout_mask(self, shape: tf.Tensor, rate: float) -> tf.Tensor:
        return tf.where(self.uniform(shape) >= rate, 1 / (1 - rate), 0.0)

    def integers(self, count: tf.Tensor | int, below: int) -> tf.Tensor:
        return tf.random.stateless_uniform([count], self._seed(), 0, below, tf.int32)

    def _seed(self) -> tf.Tensor:
        return tf.stack([self._key, tf.constant(next(self._draws), tf.int64)])
