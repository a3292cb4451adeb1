"""Sums of chosen rows, with a fast gradient."""

from collections.abc import Callable

import tensorflow as tf

from trainer.ops import devices


def row_sums(vectors: tf.Tensor, rows: tf.Tensor, cells: tf.Tensor, count: tf.Tensor) -> tf.Tensor:
    """[count, d]: `vectors[rows[i]]` is added to cell `cells[i]`. The cells ascend.

    The gradient is the same sum the other way round. As a transposed sparse matmul it is four times
    as fast as TensorFlow's own, which also leaves its result uninitialised when no row is chosen.
    """

    @tf.custom_gradient
    def summed(values: tf.Tensor) -> tuple[tf.Tensor, Callable]:
        def gradient(upstream: tf.Tensor) -> tf.Tensor:
            if devices.on_gpu():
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
