"""A value as text, as a number and as a time, read alike in the catalogue and in a condition."""

import numpy as np
import tensorflow as tf

KINDS = TEXT, NUMBER, TIME = range(3)
CODES = 1 << 48
"""A value's code is below this: the hash of its text, or else its rank among all numbers."""

_NUMBER = r"[-+]?(\d+\.?\d*|\.\d+)([eE][-+]?\d{1,3})?"
_LONGEST_NUMBER = 30  # characters. TensorFlow reads no longer ones.
_TIME = r"\d{4}-(0[1-9]|1[0-2])-(0[1-9]|[12]\d|3[01])([T ]\d\d:\d\d(:\d\d(\.\d+)?)?)?"


def field(column: tf.Tensor | int, kind: tf.Tensor | int) -> tf.Tensor:
    """Added to a code, it makes a key. Keys sort by column, then kind, then value."""
    return (column * len(KINDS) + kind) * CODES


def spelled(text: tf.Tensor) -> tf.Tensor:
    """One spelling for all that `log.where` takes as equal: `True` is `1`, and `2.50` is `2.5`."""
    text = tf.strings.lower(tf.strings.strip(text), encoding="utf-8")
    text = tf.strings.regex_replace(text, r"^(-?\d+)\.0+$|^(-?\d*\.\d*[1-9])0+$", r"\1\2")
    return tf.strings.regex_replace(tf.strings.regex_replace(text, "^true$", "1"), "^false$", "0")


def hashed(text: tf.Tensor) -> tf.Tensor:
    return tf.strings.to_hash_bucket_fast(text, CODES - 1)


def ordered(text: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
    """Each value's kind, and the number by which it is ordered, which is 0 for plain text.

    A time is ordered by its digits: `2024-01-31 12:30` is 20240131123000.
    """
    is_number, is_time = (tf.strings.regex_full_match(text, form) for form in (_NUMBER, _TIME))
    is_number &= tf.strings.length(text) <= _LONGEST_NUMBER
    digits = tf.strings.substr(tf.strings.regex_replace(text, r"\D", "") + "000000", 0, 14)
    number = tf.where(is_time, digits, tf.where(is_number, text, "0"))
    kind = tf.where(is_time, np.int64(TIME), tf.cast(is_number, tf.int64))
    return kind, tf.strings.to_number(number, tf.float64)
