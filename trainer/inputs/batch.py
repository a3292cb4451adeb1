"""What one training step reads."""

from typing import Any, NamedTuple, Self

import numpy as np


class Tokens(NamedTuple):
    """Rows of weighted features as plain arrays, which cross into a `tf.function` at no cost."""

    splits: np.ndarray
    values: np.ndarray
    weights: np.ndarray

    def rows(self, start: int, stop: int) -> "Tokens":
        splits = self.splits[start : stop + 1]
        own = slice(splits[0], splits[-1])
        return Tokens(splits - splits[0], self.values[own], self.weights[own])


class QueryInputs(NamedTuple):
    """The query side of examples. Users and items are int32 identities, and splits are int32."""

    user: np.ndarray
    seed_item: np.ndarray
    start: np.ndarray  # The user's earlier events are `start:stop` of an `Events`.
    stop: np.ndarray
    context: Tokens

    @classmethod
    def of_strangers(cls, rows: int) -> Self:
        nobody, zero = np.full(rows, -1, np.int32), np.zeros(rows, np.int32)
        context = Tokens(np.zeros(rows + 1, np.int32), zero[:0], np.zeros(0, np.float32))
        return cls(nobody, nobody, zero, zero, context)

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
