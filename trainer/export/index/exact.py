"""Exact search, and the interface that the approximate indexes share with it."""

from abc import ABC, abstractmethod
from typing import TypeAlias

import numpy as np
import tensorflow as tf

from trainer.export.graph import spec, traced
from trainer.ops.top import exact_top
from trainer.ops.variables import take
from trainer.ranking.rules import NOBODY, Found
from transforms.arrays import stable_order

SCORES_AT_ONCE = 1 << 26
Number: TypeAlias = int | tf.Tensor


def stranger(dimensions: int) -> np.ndarray:
    """The query of someone about whom nothing is known. It meets an item's trend alone."""
    return np.eye(dimensions, dtype=np.float32)[-1]


def similar_queries(vectors: tf.Tensor, known: tf.Tensor | bool = True) -> tf.Tensor:
    """An item's taste without its trend. An unknown item has no taste, and gets what is popular."""
    trend = stranger(vectors.shape[1])
    return tf.where(known, vectors * (1 - trend), trend)


class Vectors(tf.Module):
    """Every item's vector. The first `size` rows are the catalogue; the rest are never returned.

    Row r holds the item whose identity is `order[r]`.
    """

    def __init__(self, values: np.ndarray, active: np.ndarray | None = None) -> None:
        super().__init__()
        active = np.ones(len(values), bool) if active is None else active
        self.size, self.dimensions = int(active.sum()), values.shape[1]
        self.order = np.argsort(~active, kind="stable")
        self.values = tf.Variable(values if active.all() else values[self.order], trainable=False)

    def rearrange(self, rows: np.ndarray) -> None:
        """Puts the catalogue's rows in this order."""
        rows = np.append(rows, np.arange(self.size, len(self.order)))
        self.order = self.order[rows]
        values = np.asarray(self.values.value())[rows]
        del self.values  # First, as TensorFlow uses freed memory again but never gives it back.
        self.values = tf.Variable(values, trainable=False)

    def rows(self) -> np.ndarray:
        """Each item's row by identity, and NOBODY for the identity -1."""
        return np.append(stable_order(self.order), NOBODY).astype(np.int32)

    def catalogue(self) -> tf.Tensor:
        return tf.convert_to_tensor(self.values)[: self.size]

    def array(self) -> np.ndarray:
        """The catalogue's vectors, read-only and not copied."""
        return np.asarray(tf.convert_to_tensor(self.values))[: self.size]

    def top(self, queries: np.ndarray, count: int) -> Found:
        """The true answers, outside the graph."""
        return Found(*exact_top(self.array(), queries, count))

    def of(self, items: tf.Tensor) -> tf.Tensor:
        return take(self.values, items)


class SearchIndex(tf.Module, ABC):
    """Finds the items with the largest inner products."""

    kind: str
    leaves: int
    """The greatest depth."""

    def __init__(self, dimensions: int) -> None:
        super().__init__()
        queries = tf.TensorSpec([None, dimensions])
        self.search_at = traced(self.search, [queries, spec(0), spec(0), spec(0)])
        """`search` as one graph for any settings, which tuning and the served model share."""

    @abstractmethod
    def search(self, queries: tf.Tensor, count: Number, depth: Number, kept: Number) -> Found:
        """The best `count` items for `queries` [B, D], with their exact scores.

        An approximate index reads `depth` leaves, and looks closer at the `kept` best parts.
        """


class ExactIndex(SearchIndex):
    kind = "exact"
    leaves = 1

    def __init__(self, vectors: Vectors) -> None:
        super().__init__(vectors.dimensions)
        self.vectors = vectors

    def search(
        self, queries: tf.Tensor, count: Number, depth: Number = 1, kept: Number = 1
    ) -> Found:
        step = max(16, SCORES_AT_ONCE // self.vectors.size)  # Each step reads every vector.

        def rows(start: Number) -> Found:
            some = queries[start : start + step]
            top = tf.math.top_k(tf.matmul(some, self.vectors.catalogue(), transpose_b=True), count)
            return Found(top.indices, top.values)

        def extended(found: Found) -> list[Found]:
            more = rows(tf.shape(found.items)[0])
            return [Found(*(tf.concat(pair, 0) for pair in zip(found, more, strict=True)))]

        return tf.while_loop(
            lambda found: tf.shape(found.items)[0] < tf.shape(queries)[0],
            extended,
            [rows(0)],
            shape_invariants=[Found(*[tf.TensorShape([None, None])] * 2)],
        )[0]
