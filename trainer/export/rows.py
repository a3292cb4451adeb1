"""Runs a function of one row over a batch, inside the graph."""

from collections.abc import Callable, Sequence
from typing import NamedTuple, TypeVar

import tensorflow as tf

NOBODY = -1
NO_SCORE = -1e9  # Finite, since TF Serving would write an infinity as invalid JSON.
IN_ORDER = "SINGLE_THREADED_EXECUTOR"
"""Runs a function's ops without scheduling them. It would block on a branch or a loop."""

T = TypeVar("T")


class Found(NamedTuple):
    """Items, as rows of the catalogue, and their scores. Best first, then padding."""

    items: tf.Tensor
    scores: tf.Tensor


def best(items: tf.Tensor, scores: tf.Tensor, count: tf.Tensor) -> Found:
    """The top `count` of one row's `items` [n], or all of them where there are fewer."""
    top = tf.math.top_k(scores, tf.minimum(count, tf.size(scores)))
    return Found(tf.gather(items, top.indices), top.values)


def padded(found: Found, width: tf.Tensor) -> Found:
    paddings = [[0, width - tf.size(found.items)]]
    return Found(
        tf.pad(found.items, paddings, constant_values=NOBODY),
        tf.pad(found.scores, paddings, constant_values=NO_SCORE),
    )


def flat(values: tf.Tensor) -> tf.Tensor:
    return tf.reshape(values, [-1])


def dot(query: tf.Tensor, vectors: tf.Tensor) -> tf.Tensor:
    """[D] and [n, D] to [n]. `tf.linalg.matvec` becomes a slower kernel."""
    return flat(tf.matmul(query[None], vectors, transpose_b=True))


def called(
    function: Callable[..., T], specs: Sequence[tf.TensorSpec] | None = None
) -> Callable[..., T]:
    """Keeps a function as one node of its caller's graph, with an optimised graph of its own."""
    return tf.function(
        function,
        input_signature=specs,
        autograph=False,
        experimental_attributes={"_noinline": True},
    )


def in_order(function: Callable[..., T], *arguments: object) -> T:
    """Calls a function of many tiny ops, which has no branch or loop."""
    with tf.experimental.function_executor_type(IN_ORDER):
        return called(lambda *values: function(*values))(*arguments)


def map_rows(
    function: Callable[..., Found], batch: Sequence[tf.Tensor], executor: str = ""
) -> Found:
    """Rows run side by side, each on one thread.

    One row's ops take microseconds, and TensorFlow would otherwise split each across threads that
    take longer than that to wake. `MapDefun` is the one op that can forbid it. It does not optimise
    its function, which therefore only calls another.
    """
    specs = [tf.TensorSpec(tensor.shape[1:], tensor.dtype) for tensor in batch]
    row = called(lambda *values: function(*values), specs)

    def call(*values: tf.Tensor) -> Found:
        with tf.experimental.function_executor_type(executor):
            return row(*values)

    body = tf.function(call, autograph=False).get_concrete_function(*specs)
    items, scores = tf.raw_ops.MapDefun(
        arguments=list(batch),
        captured_inputs=body.captured_inputs,
        output_types=[tf.int32, tf.float32],
        output_shapes=[[None], [None]],
        f=body,
        max_intra_op_parallelism=1,
    )
    return Found(items, scores)
