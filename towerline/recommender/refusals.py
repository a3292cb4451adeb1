"""Turns the model's own refusal of a request into a `UserError`."""

import re
from collections.abc import Iterator
from contextlib import contextmanager

from google.protobuf.text_encoding import CUnescape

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
        # TensorFlow escapes the text as C would.
        message = CUnescape(said[1]).decode(errors="replace") if said else error.message
        raise UserError(message) from None
