"""The kinds of variable in a model, which decide how each is optimised and stored."""

import random
from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np
import tensorflow as tf


class Derived(tf.Module):
    """Holds variables that the data set gives again, and that a checkpoint therefore leaves out."""


def untrained(value: np.ndarray | tf.Tensor | float) -> tf.Variable:
    """Set from outside the gradient. Replicas all write the same, so the first write holds."""
    if 0 in np.shape(value):  # Workers crash on broadcasting nothing. No row of it is ever read.
        value = tf.zeros([1], tf.as_dtype(value.dtype))  # type: ignore[union-attr]
    first = tf.VariableAggregation.ONLY_FIRST_REPLICA
    return tf.Variable(value, trainable=False, aggregation=first)


def by_path(layer: tf.Module) -> dict[str, tf.Variable]:
    """The variables that a checkpoint holds, each under the attributes that lead to it."""
    found, met, queue = {}, {id(layer)}, [("", layer)]
    for prefix, parent in queue:
        for name, child in tf.train.TrackableView.children(parent).items():
            if id(child) in met or isinstance(child, Derived):
                continue
            met.add(id(child))
            if isinstance(child, tf.Variable):
                found[prefix + name] = child
            else:
                queue.append((f"{prefix}{name}/", child))
    return found


@contextmanager
def seeded(seed: int) -> Iterator[None]:
    """Keras' initialisers take their seeds from Python's generator, which is put back after."""
    state = random.getstate()
    random.seed(seed)
    tf.random.set_seed(seed)
    try:
        yield
    finally:
        random.setstate(state)


def take(table: tf.Variable, rows: tf.Tensor) -> tf.Tensor:
    """After one gather from a variable itself, TensorFlow copies it whole for every other read."""
    return tf.gather(tf.convert_to_tensor(table), rows)
