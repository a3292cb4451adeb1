"""What TensorFlow does to a graph before it first runs it."""

from collections.abc import Iterator
from contextlib import contextmanager

import tensorflow as tf


@contextmanager
def unoptimised() -> Iterator[None]:
    """Turns Grappler off. It takes longer than it saves on a graph that runs only a few times."""
    option = "disable_meta_optimizer"
    before = tf.config.optimizer.get_experimental_options().get(option, False)
    tf.config.optimizer.set_experimental_options({option: True})
    try:
        yield
    finally:
        tf.config.optimizer.set_experimental_options({option: before})
