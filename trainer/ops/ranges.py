"""Ragged rows as flat int32 tensors, in fewer ops than `tf.RaggedTensor` takes."""

import tensorflow as tf


def flat(values: tf.Tensor) -> tf.Tensor:
    return tf.reshape(values, [-1])


def column(values: tf.Tensor) -> tf.Tensor:
    """`values[:, None]`, which takes several times as long to trace and to run."""
    return tf.expand_dims(values, 1)


def ranges(starts: tf.Tensor, stops: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
    """The row splits, and the values of all the ranges `starts[r]:stops[r]`, end to end."""
    return tuple(tf.raw_ops.RaggedRange(starts=starts, limits=stops, deltas=1, Tsplits=tf.int32))


def row_ids(splits: tf.Tensor) -> tf.Tensor:
    """The row of each value, from int32 splits. `value_rowids` takes ten times as long."""
    count = tf.reduce_max(splits, keepdims=True)
    begun = tf.math.unsorted_segment_sum(tf.ones_like(splits), splits, tf.squeeze(count) + 1)
    return tf.slice(tf.cumsum(begun), [0], count) - 1


def pairs(rows: tf.Tensor, items: tf.Tensor) -> tf.Tensor:
    """One int64 for each pair of int32s, which `tf.unique` can take. `unpaired` undoes it."""
    return tf.bitcast(tf.stack([rows, items], -1), tf.int64)


def unpaired(keys: tf.Tensor) -> list[tf.Tensor]:
    return tf.unstack(tf.bitcast(keys, tf.int32), num=2, axis=-1)
