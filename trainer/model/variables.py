"""Variables whose names are their keys in a checkpoint, and how a served model reads them."""

import zlib

import numpy as np
import tensorflow as tf


def learned(name: str, shape: tuple[int, ...], scale: float, seed: int) -> tf.Variable:
    """Starts at random. A row's start depends on the seed, the name and its position alone."""
    rng = np.random.default_rng([seed, zlib.crc32(name.encode())])
    start = rng.random(shape, np.float32)
    start -= 0.5
    start *= scale * 12**0.5  # `scale` is the standard deviation.
    return tf.Variable(start, name=name)


def given(name: str, value: np.ndarray | tf.Tensor | float) -> tf.Variable:
    """Set from outside the gradient. Replicas all write the same, so the first write holds."""
    first = tf.VariableAggregation.ONLY_FIRST_REPLICA
    return tf.Variable(value, trainable=False, aggregation=first, name=name)


def take(table: tf.Variable, rows: tf.Tensor) -> tf.Tensor:
    """After one gather from a variable itself, TensorFlow copies it whole for every other read."""
    return tf.gather(tf.convert_to_tensor(table), rows)


def name_of(variable: tf.Variable) -> str:
    return variable.name.partition(":")[0]
