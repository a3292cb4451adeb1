"""Searches ScaNN's leaves with standard ops, so that stock TF Serving can load the index.

A query picks its best leaves, then the best cells in those, then the best items in those. Cells and
items are scored from 8-bit codes, and the last few items again from their exact vectors.
"""

import numpy as np
import tensorflow as tf

from trainer.export.exact import Index, Number, Vectors, take
from trainer.export.partition import Partition
from trainer.export.rows import Found, best, dot, map_rows, padded

TILE_BYTES = 850_000
"""Codes are turned into floats this much at a time, which stays in a core's cache."""
MAX_TILES = 12
GROUP = 8
CHUNK = 4096


class Codes(tf.Module):
    """Vectors as 8-bit steps from their mean, which leaves the order of their scores as it is."""

    def __init__(self, values: np.ndarray, order: np.ndarray) -> None:
        super().__init__()
        mean = values.mean(0, dtype=np.float64).astype(np.float32)
        steps = np.maximum(np.maximum(values.max(0) - mean, mean - values.min(0)) / 127, 1e-12)
        codes = np.empty(values.shape, np.int8)
        for start in range(0, len(order), CHUNK):
            rows = slice(start, start + CHUNK)
            codes[rows] = np.rint((values[order[rows]] - mean) / steps)
        self.codes = tf.Variable(codes, trainable=False)
        self.steps = tf.Variable(steps[None], trainable=False)

    def scores(self, query: tf.Tensor, rows: tf.Tensor, usual: Number | float) -> tf.Tensor:
        """A graph's shape is fixed, so its tiles are cut for the `usual` number of `rows`."""
        tiles = [rows]
        if not tf.is_tensor(usual) and (size := usual * self.codes.shape[1] * 4) > TILE_BYTES:
            count = min(MAX_TILES, 1 + int(size / TILE_BYTES))
            starts = [int(usual * tile / count) for tile in range(count)]
            tiles = [
                rows[start:end] for start, end in zip(starts, [*starts[1:], None], strict=True)
            ]
        scaled = query * self.steps
        floats = (tf.cast(take(self.codes, tile), tf.float32) for tile in tiles)
        return tf.reshape(
            tf.concat([tf.matmul(scaled, f, transpose_b=True) for f in floats], 1), [-1]
        )


class Members(tf.Module):
    """Which members of the level below each group holds."""

    def __init__(self, splits: np.ndarray) -> None:
        super().__init__()
        self.usual = float(np.average(np.diff(splits), weights=np.diff(splits)))
        self.starts = tf.Variable(splits[:-1], trainable=False)
        self.ends = tf.Variable(splits[1:], trainable=False)

    def of(self, groups: tf.Tensor) -> tf.Tensor:
        starts, ends = take(self.starts, groups), take(self.ends, groups)
        return tf.raw_ops.RaggedRange(starts=starts, limits=ends, deltas=1).rt_dense_values

    def usually(self, groups: Number) -> Number | float:
        return groups if tf.is_tensor(groups) else groups * self.usual


class LeafIndex(Index):
    kind = "scann"

    def __init__(self, vectors: Vectors, values: np.ndarray, partition: Partition) -> None:
        super().__init__()
        leaves, cells = partition.leaves, partition.cells
        self.leaves = len(leaves.centres)
        self.leaf_centres = tf.Variable(leaves.centres, trainable=False)
        self.leaf_bonus = tf.Variable(leaves.bonus, trainable=False)
        self.leaf_members = Members(leaves.splits)
        self.cell_codes = Codes(cells.centres, np.arange(len(cells.centres)))
        self.cell_bonus = tf.Variable(cells.bonus, trainable=False)
        self.cell_members = Members(cells.splits)
        self.item_codes = Codes(values, partition.items)
        self.items = tf.Variable(partition.items, trainable=False)
        self.vectors = vectors

    def search(self, queries: tf.Tensor, count: Number, depth: Number, kept: Number) -> Found:
        return map_rows(lambda query: self._search_one(query, count, depth, kept), [queries])

    def _search_one(self, query: tf.Tensor, count: Number, depth: Number, kept: Number) -> Found:
        scores = dot(query, self.leaf_centres) + self.leaf_bonus
        cells = self.leaf_members.of(tf.math.top_k(scores, depth, sorted=False).indices)

        scores = self.cell_codes.scores(query, cells, self.leaf_members.usually(depth))
        scores += take(self.cell_bonus, cells)
        rows = self.cell_members.of(_above(cells, scores, scores, kept))

        # The nth best of some groups' maxima lets n items through or a few more, and is far
        # cheaper to find than the nth best of all.
        scores = self.item_codes.scores(query, rows, self.cell_members.usually(kept))
        groups = tf.reshape(scores[: tf.size(scores) // GROUP * GROUP], [GROUP, -1])
        items = take(self.items, _above(rows, scores, tf.reduce_max(groups, 0), count + kept // 32))
        return padded(best(items, dot(query, self.vectors.of(items)), count), count)


def _above(members: tf.Tensor, scores: tf.Tensor, marks: tf.Tensor, n: Number) -> tf.Tensor:
    """The members that score no lower than the nth best of `marks`. All, if there is no nth."""
    place = tf.minimum(n - 1, tf.size(marks))
    bar = tf.raw_ops.NthElement(input=tf.concat([marks, [-np.inf]], 0), n=place, reverse=True)
    return tf.gather_nd(members, tf.where(scores >= bar))
