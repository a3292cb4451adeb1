"""Reads the examples in a shard."""

from collections.abc import Collection

import tensorflow as tf

_INTEGERS = ("user", "item", "seed_item", "time", "label", "repeat")

SPEC = {
    **{name: tf.io.FixedLenFeature([], tf.int64) for name in _INTEGERS},
    "reward": tf.io.FixedLenFeature([], tf.float32),
    "history": tf.io.RaggedFeature(tf.int64, row_splits_dtype=tf.int64),
    "event": tf.io.FixedLenFeature([], tf.int64, default_value=0),
    "history_events": tf.io.RaggedFeature(tf.int64, row_splits_dtype=tf.int64),
    "context_values": tf.io.RaggedFeature(tf.int64, row_splits_dtype=tf.int64),
    "context_weights": tf.io.RaggedFeature(tf.float32, row_splits_dtype=tf.int64),
}


def parse(
    serialized: tf.Tensor, fields: Collection[str] | None = None
) -> dict[str, tf.Tensor | tf.RaggedTensor]:
    """Decodes `serialized` [B] into tensors [B] and ragged tensors [B, ?].

    Users and items are identity indices, and -1 is nobody. `history` is oldest first. The context
    lists are empty where the log has no context. `event` and `history_events` index
    `Dataset.event_types`, and are 0 and empty without `log.event`. Naming `fields` saves parsing
    the others.
    """
    return tf.io.parse_example(serialized, {name: SPEC[name] for name in fields or SPEC})
