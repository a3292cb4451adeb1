"""Spells a request's ids as the reader spells the log's, so that `12347.0` is the user `12347`.

This is `transforms.reading.values.ids` in TensorFlow's ops, and a test holds the two together.
"""

from collections.abc import Collection

import tensorflow as tf

from trainer.export.graph import step
from trainer.export.model.checks import Tensors

_SPACE = r"[\t-\r\x1c-\x1f\x85\pZ]"
_WHOLE = r"^(-?\d+)(\.0+|,00?)$"
_SCIENTIFIC = r"\d([.,]\d+)?[eE]\+\d\d?|\d\.\d+[eE]\d\d?"
_START, _END = r"(^|\x00)", r"(\x00|$)"
_SUSPECT = rf"\C*({_START}{_SPACE}|{_SPACE}{_END}|{_START}-?\d+[.,eE][\d+eE]+{_END})\C*"
"""Ids joined by NUL, of which one has a space at an end or may be a number with a fraction."""
_LONGEST_NUMBER = 30  # characters. TensorFlow reads no longer ones.
_matches, _replaced = tf.strings.regex_full_match, tf.strings.regex_replace


def respelled(request: Tensors, names: Collection[str]) -> Tensors:
    """The request, with the ids in the inputs `names` as the reader spells them.

    Few requests need it, and one pass over all of their ids shows which.
    """
    given = {name: request[name] for name in names}
    joined = [tf.strings.reduce_join(ids, separator="\0") for ids in given.values()]

    def mended() -> Tensors:
        return {name: tf.ensure_shape(_spelled(ids), ids.shape) for name, ids in given.items()}

    is_suspect = _matches(tf.strings.join(joined, "\0"), _SUSPECT)
    return request | tf.cond(is_suspect, mended, lambda: given)


def _spell(ids: tf.Tensor) -> tf.Tensor:
    """An id that lost digits as a float is left as it is, and so names nobody."""
    distinct, which = tf.unique(tf.reshape(ids, [-1]))
    text = _replaced(_replaced(distinct, f"^{_SPACE}+|{_SPACE}+$", ""), _WHOLE, r"\1")
    is_float = _matches(text, _SCIENTIFIC) & (tf.strings.length(text) <= _LONGEST_NUMBER)
    number = tf.strings.to_number(tf.where(is_float, _replaced(text, ",", "."), "0"), tf.float64)
    is_lost = (number > 2.0**53) | (_matches(text, r".*E\+.*") & (number >= 1e11))
    digits = tf.where(
        number == tf.floor(number),
        tf.strings.as_string(number, precision=0),
        tf.strings.as_string(number, precision=15, shortest=True),
    )
    text = tf.where(is_float & ~is_lost, digits, text)
    return tf.reshape(tf.gather(text, which), tf.shape(ids))


_spelled = step(_spell, [tf.TensorSpec(None, tf.string)])
