"""What one training step reads."""

from typing import Any, NamedTuple, Self

import numpy as np
import tensorflow as tf


class Lists(NamedTuple):
    """A ragged column as two plain arrays, which cross into a `tf.function` at no cost."""

    splits: np.ndarray
    values: np.ndarray

    @classmethod
    def empty(cls, rows: int, kind: type = np.int32) -> "Lists":
        return cls(np.zeros(rows + 1, np.int32), np.zeros(0, kind))

    def ragged(self) -> tf.RaggedTensor:
        return tf.RaggedTensor.from_row_splits(self.values, self.splits, validate=False)

    def rows(self, start: int, stop: int) -> "Lists":
        splits = self.splits[start : stop + 1]
        return Lists(splits - splits[0], self.values[splits[0] : splits[-1]])


class Asked(NamedTuple):
    """The query side of examples. Users and items are int32 identities, and splits are int32."""

    user: np.ndarray
    seed_item: np.ndarray
    history: Lists  # the latest events, oldest first
    past: Lists  # distinct items, from further back
    context_values: Lists
    context_weights: Lists

    def rows(self, start: int, stop: int) -> Self:
        return _rows(self, start, stop)


class Batch(NamedTuple):
    asked: Asked
    item: np.ndarray
    weight: np.ndarray  # float32, about 1
    label: np.ndarray  # bool
    period: np.ndarray  # int32: see `trainer.model.trend`
    negative: np.ndarray  # int32: the example's balanced negative, or -1

    def rows(self, start: int, stop: int) -> Self:
        return _rows(self, start, stop)


def _rows(columns: Any, start: int, stop: int) -> Any:
    parts = (c.rows(start, stop) if hasattr(c, "rows") else c[start:stop] for c in columns)
    return type(columns)(*parts)


def row_ids(lists: tf.RaggedTensor) -> tf.Tensor:
    """int32. As `value_rowids`, which takes ten times as long."""
    ends = tf.cast(lists.row_limits(), tf.int32)
    size = tf.size(lists.values)
    return tf.cumsum(tf.math.unsorted_segment_sum(tf.ones_like(ends), ends, size + 1))[:-1]
