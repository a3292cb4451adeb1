"""Turns the model's own refusal of a request into a `UserError`."""

import re
from collections.abc import Iterator
from contextlib import contextmanager

from configs.errors import UserError

_ASSERTION = re.compile(r"assertion failed: \[(.*?)\]\n", re.S)


@contextmanager
def refusals() -> Iterator[None]:
    """Keeps the model's message, and drops the stack of graph nodes that TensorFlow adds."""
    import tensorflow as tf

    try:
        yield
    except tf.errors.InvalidArgumentError as error:
        said = _ASSERTION.search(error.message + "\n")
        raise UserError(said[1].replace("] [", " ") if said else error.message) from None
