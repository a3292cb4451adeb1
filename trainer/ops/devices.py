"""Where a training step runs."""

import tensorflow as tf


def on_gpu() -> bool:
    """The CPU's fastest sparse ops have no GPU kernel, and would send large tensors to the host."""
    return bool(tf.config.list_logical_devices("GPU"))
