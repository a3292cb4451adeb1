"""What one training step reads."""

from typing import Any, NamedTuple, Self

import numpy as np


class Ragged(NamedTuple):
    """A ragged column as two plain arrays, which cross into a `tf.function` at no cost."""

    splits: np.ndarray
    values: np.ndarray

    @classmethod
    def empty(cls, rows: int, kind: type = np.int32) -> "Ragged":
        return cls(np.zeros(rows + 1, np.int32), np.zeros(0, kind))

    def rows(self, start: int, stop: int) -> "Ragged":
        splits = self.splits[start : stop + 1]
        return Ragged(splits - splits[0], self.values[splits[0] : splits[-1]])


class QueryInputs(NamedTuple):
    """The query side of examples. Users and items are int32 identities, and splits are int32."""

    user: np.ndarray
    seed_item: np.ndarray
    start: np.ndarray  # The user's earlier events are `start:stop` of an `Events`.
    stop: np.ndarray
    context_values: Ragged
    context_weights: Ragged

    @classmethod
    def of_strangers(cls, rows: int) -> Self:
        nobody, zero = np.full(rows, -1, np.int32), np.zeros(rows, np.int32)
        return cls(nobody, nobody, zero, zero, Ragged.empty(rows), Ragged.empty(rows, np.float32))

    def rows(self, start: int, stop: int) -> Self:
        return _rows(self, start, stop)


class Batch(NamedTuple):
    query: QueryInputs
    item: np.ndarray
    weight: np.ndarray  # float32, about 1
    label: np.ndarray  # bool
    period: np.ndarray  # int32: see `Counts.period`
    negative: np.ndarray  # int32: the example's balanced negative, or -1

    def rows(self, start: int, stop: int) -> Self:
        return _rows(self, start, stop)


def _rows(columns: Any, start: int, stop: int) -> Any:
    parts = (c.rows(start, stop) if hasattr(c, "rows") else c[start:stop] for c in columns)
    return type(columns)(*parts)
