"""Softmax cross-entropy and its gradients, without ever holding the whole matrix of logits."""

from collections.abc import Callable

import tensorflow as tf

from trainer.ops import runtime
from trainer.ops.ranges import row_ids

TILE_LOGITS = 1 << 21  # 8 MB: a tile stays in cache across its three matmuls.
_NEVER = -1e30
_SMALLEST = 1e-37  # Caps one example's reported loss at 85. Gradients are exact beyond that.


def softmax_loss(
    queries: tf.Tensor,
    candidates: tf.Tensor,
    positive: tf.Tensor,
    weights: tf.Tensor,
    offsets: tuple[tf.Tensor, tf.Tensor],
    excluded: tf.RaggedTensor | None = None,
) -> tf.Tensor:
    """Σᵢ weightsᵢ · −log softmax(logitsᵢ)[positiveᵢ], differentiable in queries and candidates.

    Args:
        queries: [B, D].
        candidates: [C, D].
        positive: [B] int32 columns.
        weights: [B].
        offsets: [B, P] and [C, P], whose product is added to the logits. It rides in the same
            matmul, which costs far less than another pass over the logits.
        excluded: [B, ?] int32 columns that take no part in a row's softmax.
    """
    rows = tf.shape(queries)[0]
    tile_rows = tf.maximum(TILE_LOGITS // tf.maximum(tf.shape(candidates)[0], 1), 64)
    if excluded is not None:
        splits = tf.cast(excluded.row_splits, tf.int32)
        cell_rows = row_ids(splits)

    @tf.custom_gradient
    def loss(q: tf.Tensor, c: tf.Tensor) -> tuple[tf.Tensor, Callable]:
        wide_q, wide_c = tf.concat([q, offsets[0]], 1), tf.transpose(tf.concat([c, offsets[1]], 1))
        weighted_q = q * weights[:, None]

        def tile(
            start: tf.Tensor, total: tf.Tensor, mean_c: tf.TensorArray, pull: tf.Tensor
        ) -> tuple:
            stop = tf.minimum(start + tile_rows, rows)
            logits = tf.matmul(wide_q[start:stop], wide_c)
            if excluded is not None:
                cells = slice(splits[start], splits[stop])
                logits = _without(logits, cell_rows[cells] - start, excluded.values[cells])
            p = tf.nn.softmax(logits)
            chance = tf.maximum(tf.gather(p, positive[start:stop], batch_dims=1), _SMALLEST)
            return (
                stop,
                total - tf.reduce_sum(weights[start:stop] * tf.math.log(chance)),
                mean_c.write(start // tile_rows, tf.matmul(p, c)),
                pull + tf.matmul(weighted_q[start:stop], p, transpose_a=True),
            )

        tiles = tf.TensorArray(
            tf.float32, -(-rows // tile_rows), infer_shape=False, element_shape=[None, q.shape[1]]
        )
        _, total, mean_c, pull = tf.while_loop(
            lambda start, *_: start < rows,
            tile,
            (0, 0.0, tiles, tf.zeros_like(tf.transpose(c))),
            parallel_iterations=2,
        )
        # ∂/∂qᵢ = wᵢ·(Σⱼ pᵢⱼ cⱼ − c₊)    ∂/∂cⱼ = Σᵢ wᵢ·(pᵢⱼ − [j is i's positive])·qᵢ
        dq = weights[:, None] * (mean_c.concat() - tf.gather(c, positive))
        dc = tf.transpose(pull) - tf.math.unsorted_segment_sum(weighted_q, positive, tf.shape(c)[0])
        return total, lambda upstream: (upstream * dq, upstream * dc)

    return loss(queries, candidates)


def _without(logits: tf.Tensor, rows: tf.Tensor, columns: tf.Tensor) -> tf.Tensor:
    """On a CPU, adding a sparse tensor is several times as fast as a scatter."""
    never = tf.fill(tf.shape(rows), _NEVER)
    if runtime.on_gpu():
        return tf.tensor_scatter_nd_add(logits, tf.stack([rows, columns], 1), never)
    cells = rows * tf.shape(logits)[1] + columns
    flat = tf.raw_ops.SparseTensorDenseAdd(
        a_indices=cells[:, None],
        a_values=never,
        a_shape=[tf.size(logits)],
        b=tf.reshape(logits, [-1]),
    )
    return tf.reshape(flat, tf.shape(logits))
