"""Ragged rows as flat int32 tensors, and their sums, in fewer ops than `tf.RaggedTensor` takes."""

from collections.abc import Callable

import tensorflow as tf

from trainer.ops import runtime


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


def row_sums(vectors: tf.Tensor, rows: tf.Tensor, cells: tf.Tensor, count: tf.Tensor) -> tf.Tensor:
    """[count, d]: `vectors[rows[i]]` is added to cell `cells[i]`. The cells ascend.

    The gradient is the same sum the other way round. As a transposed sparse matmul it is four times
    as fast as TensorFlow's own, which also leaves its result uninitialised when no row is chosen.
    """

    @tf.custom_gradient
    def summed(values: tf.Tensor) -> tuple[tf.Tensor, Callable]:
        def gradient(upstream: tf.Tensor) -> tf.Tensor:
            if runtime.on_gpu():
                spread = tf.gather(upstream, cells)
                return tf.math.unsorted_segment_sum(spread, rows, tf.shape(values)[0])
            chosen = tf.raw_ops.SparseTensorToCSRSparseMatrix(
                indices=tf.cast(tf.stack([cells, rows], 1), tf.int64),
                values=tf.ones_like(rows, tf.float32),
                dense_shape=tf.cast([count, tf.shape(values)[0]], tf.int64),
            )
            transposed = tf.raw_ops.SparseMatrixTranspose(input=chosen, type=tf.float32)
            return tf.raw_ops.SparseMatrixMatMul(a=transposed, b=upstream)

        return tf.sparse.segment_sum(values, rows, cells, num_segments=count), gradient

    return summed(vectors)
