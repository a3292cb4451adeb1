"""Where TensorFlow runs a graph, and what it does to the graph first."""

from collections.abc import Iterator
from contextlib import contextmanager

import tensorflow as tf


def on_gpu() -> bool:
    """The CPU's fastest sparse ops have no GPU kernel, and would send large tensors to the host."""
    return bool(tf.config.list_logical_devices("GPU"))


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
