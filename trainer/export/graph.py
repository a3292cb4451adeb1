"""Building blocks of the served graph.

Tracing is most of a small export's time, and scheduling is most of a request's. So each step is
traced once for all signatures, and a step of many tiny ops runs them in order on one thread.
"""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import TypeVar

import tensorflow as tf

from trainer.ops.ranges import flat
from trainer.ops.runtime import unoptimised
from trainer.ranking.rules import NO_SCORE, NOBODY, Found

IN_ORDER = "SINGLE_THREADED_EXECUTOR"
"""Runs a function's ops without scheduling them. It would block on a branch or a loop, and on ops
that lie on different devices."""
BLOCKING = ("If", "While", "Case", "Call", "MapDefun")
CPU = "/CPU:0"

T = TypeVar("T")


class FilledOnLoad(tf.saved_model.experimental.TrackableResource):
    """Its `state` is saved empty, and `_initialize` fills it from asset files as the model loads.

    A copy of a version can thus follow today's data by replacing those files alone.
    """

    def __init__(self) -> None:
        super().__init__(device=CPU)
        self.state = self._track_trackable(tf.Module(), "state")

    def _create_resource(self) -> tf.Tensor:
        return tf.constant(0)  # Only `_initialize` is wanted of a resource.


def spec(rank: int, dtype: tf.DType = tf.int32) -> tf.TensorSpec:
    """A tensor of any size."""
    return tf.TensorSpec([None] * rank, dtype)


def padded(found: Found, width: tf.Tensor | int) -> Found:
    """One row, [n] to [width]."""
    paddings = [[0, width - tf.size(found.items)]]
    return Found(
        tf.pad(found.items, paddings, constant_values=NOBODY),
        tf.pad(found.scores, paddings, constant_values=NO_SCORE),
    )


def dot(query: tf.Tensor, vectors: tf.Tensor) -> tf.Tensor:
    """[1, D] and [n, D] to [n]. `tf.linalg.matvec` becomes a slower kernel."""
    return flat(tf.matmul(query, vectors, transpose_b=True))


def provided(fits: tf.Tensor, message: str, value: tf.Tensor) -> tf.Tensor:
    """The `value`, which no op can read unless it `fits`. The request then fails."""
    with tf.control_dependencies([tf.raw_ops.Assert(condition=fits, data=[message])]):
        return tf.identity(value)


@contextmanager
def exporting() -> Iterator[None]:
    """Keeps variables on the CPU, and Grappler's settings out of the graphs that are traced.

    A server optimises the whole model once. Each call inside it would otherwise ask for that again.
    """
    with unoptimised(), tf.device(CPU):
        yield


def traced(
    function: Callable[..., T], specs: Sequence[object] | None = None, **attributes: bool
) -> tf.types.experimental.PolymorphicFunction:
    """A `tf.function` whose ops stay on the CPU, wherever it is loaded."""

    def on_cpu(*values: object) -> T:
        with tf.device(CPU):
            return function(*values)

    return tf.function(on_cpu, specs, autograph=False, experimental_attributes=attributes)


def step(function: Callable[..., T], specs: Sequence[object] | None = None) -> Callable[..., T]:
    """A function that is traced once, and stays one node in each of its callers' graphs.

    It runs in order unless it has a branch, a loop or a call, as a user's own layer may.
    """
    graph = traced(function, specs, _noinline=True)

    def call(*values: object) -> T:
        ops = graph.get_concrete_function(*values).graph.get_operations()
        can_block = any(op.type.endswith(BLOCKING) for op in ops)
        with tf.experimental.function_executor_type("" if can_block else IN_ORDER):
            return graph(*values)

    return call


def map_rows(function: Callable[..., Found], batch: Sequence[tf.Tensor], rank: int = 1) -> Found:
    """Calls a `step` on each row of a batch. Rows run side by side, each on one thread.

    One row's ops take microseconds, and TensorFlow would otherwise split each across threads that
    take longer than that to wake. `MapDefun` is the one op that can forbid it. It does not optimise
    its function, which therefore only calls another.
    """
    specs = [tf.TensorSpec(tensor.shape[1:], tensor.dtype) for tensor in batch]
    body = traced(function, specs).get_concrete_function()
    items, scores = tf.raw_ops.MapDefun(
        arguments=list(batch),
        captured_inputs=body.captured_inputs,
        output_types=[tf.int32, tf.float32],
        output_shapes=[[None] * rank] * 2,
        f=body,
        max_intra_op_parallelism=1,
    )
    return Found(items, scores)


def map_chunks(function: Callable[[tf.Tensor], Found], rows: tf.Tensor, most: int) -> Found:
    """Like `map_rows`, for a `step` that takes the numbers of up to `most` of so many `rows`."""
    chunks = (rows + (most - 1)) // most
    size = (rows + chunks - 1) // chunks
    numbers = tf.minimum(tf.range(chunks * size), rows - 1)  # The last row fills the last chunk.
    found = map_rows(function, [tf.reshape(numbers, [chunks, size])], rank=2)
    shape = tf.stack([chunks * size, tf.shape(found.items)[2]])
    return Found(*(tf.reshape(part, shape)[:rows] for part in found))
