"""Searches ScaNN's leaves with standard ops, so that stock TF Serving can load the index.

A query picks its best leaves, then the best cells in those, then the best items in those. Cells and
items are scored from 8-bit codes, and the last few items again from their exact vectors.
"""

import numpy as np
import tensorflow as tf

from trainer.export.graph import dot, map_rows, padded, step
from trainer.export.index.exact import Number, SearchIndex, Vectors
from trainer.export.index.partition import Partition
from trainer.ops.ranges import flat
from trainer.ops.variables import take
from trainer.ranking.rules import NO_SCORE, NOBODY, Found

BLOCK = 8
"""A gather costs about as much for 8 rows as for one, so groups are padded to whole blocks."""
TILE_BYTES = 600_000
"""Codes are turned into floats this much at a time, which stays in a core's cache."""
MAX_TILES = 12
CHUNK = 4096
SETS_AN_ITEM = 3
"""With fewer sets than this for each item wanted, their maxima let far too many through."""
SET_SIZES = (1, 1, 2, 2, 4, 4, 4, 4, 8)  # Up to each number, the largest that divides a block.


class QuantisedGroups(tf.Module):
    """Vectors stored group by group, as 8-bit steps from their mean.

    Group g holds rows `splits[g]:splits[g + 1]`. Leaving out the mean shifts all scores alike.
    """

    def __init__(self, values: np.ndarray, splits: np.ndarray, bonus: np.ndarray) -> None:
        super().__init__()
        sizes = np.diff(splits)
        blocks = np.append(0, np.cumsum(-(-sizes // BLOCK))).astype(np.int32)
        members = np.full(blocks[-1] * BLOCK, NOBODY, np.int32)
        rows = np.arange(len(values))
        members[rows + np.repeat(blocks[:-1] * BLOCK - splits[:-1], sizes)] = rows

        mean = values.mean(0, dtype=np.float64).astype(np.float32)
        steps = np.maximum(np.maximum(values.max(0) - mean, mean - values.min(0)) / 127, 1e-12)
        codes = np.empty((len(members), len(mean)), np.int8)
        for start in range(0, len(members), CHUNK):
            some = slice(start, start + CHUNK)
            codes[some] = np.rint((values[members[some]] - mean) / steps)
        bonus = np.where(members == NOBODY, -np.inf, bonus[members]).astype(np.float32)

        self.steps = steps[None]
        self.usual_blocks = float(np.average(np.diff(blocks), weights=sizes))
        self.splits = tf.Variable(blocks, trainable=False)
        self.members, self.codes, self.bonus = (
            tf.Variable(array.reshape(blocks[-1], -1), trainable=False)
            for array in (members, codes, bonus)
        )

    def read(
        self, query: tf.Tensor, groups: tf.Tensor, count: Number
    ) -> tuple[tf.Tensor, tf.Tensor]:
        """The members of about `count` groups, and their rough scores. Padding scores −∞."""
        splits = tf.convert_to_tensor(self.splits)
        starts, ends = tf.gather(splits, groups), tf.gather(splits, groups + 1)
        blocks = tf.raw_ops.RaggedRange(starts=starts, limits=ends, deltas=1).rt_dense_values
        scaled, scores = query * self.steps, []
        for tile in self._tiles(blocks, count):
            codes = tf.reshape(take(self.codes, tile), [-1, self.steps.size])
            scores.append(tf.matmul(scaled, tf.cast(codes, tf.float32), transpose_b=True))
        members, bonus = (flat(take(t, blocks)) for t in (self.members, self.bonus))
        return members, flat(tf.concat(scores, 1)) + bonus

    def _tiles(self, blocks: tf.Tensor, groups: Number) -> list[tf.Tensor]:
        """A graph's shape is fixed, so tiles are cut for the usual size of so many groups."""
        usual = 0 if tf.is_tensor(groups) else groups * self.usual_blocks
        count = min(MAX_TILES, 1 + int(usual * self.codes.shape[1] * 4 / TILE_BYTES))
        if count == 1:
            return [blocks]
        starts = [int(usual * tile / count) for tile in range(count)]
        return [blocks[start:end] for start, end in zip(starts, [*starts[1:], None], strict=True)]


class LeafIndex(SearchIndex):
    kind = "scann"

    def __init__(self, vectors: Vectors, partition: Partition) -> None:
        super().__init__(vectors.dimensions)
        # A query's best items then lie close together, and are read in half the time.
        vectors.rearrange(partition.items)
        leaves, cells = partition.leaves, partition.cells
        self.leaves = len(leaves.centres)
        self.centres, self.bonus = tf.Variable(leaves.centres, trainable=False), leaves.bonus
        self.cells = QuantisedGroups(cells.centres, leaves.splits, cells.bonus)
        self.items = QuantisedGroups(
            vectors.array(), cells.splits, np.zeros(vectors.size, np.float32)
        )
        self.vectors, self.partition = vectors, partition

    def search(self, queries: tf.Tensor, count: Number, depth: Number, kept: Number) -> Found:
        row = step(lambda query: self._search_one(query, count, depth, kept))
        return map_rows(row, [tf.expand_dims(queries, 1)])

    def _search_one(self, query: tf.Tensor, count: Number, depth: Number, kept: Number) -> Found:
        leaves = tf.math.top_k(dot(query, self.centres) + self.bonus, depth, sorted=False).indices
        cells, scores = self.cells.read(query, leaves, depth)
        cells = _above(cells, scores, scores, kept)

        # The nth best of some sets' maxima lets n items through or a few more, and is far cheaper
        # to find than the nth best of all. A set's items lie far apart, so few hide each other.
        items, scores = self.items.read(query, cells, kept)
        plenty = kept * round(self.items.usual_blocks * BLOCK) // (SETS_AN_ITEM * count)
        size = tf.gather(SET_SIZES, tf.minimum(plenty, BLOCK))
        maxima = tf.reduce_max(tf.reshape(scores, [size, -1]), 0)
        items = _above(items, scores, maxima, count + (count + kept) // 32)
        scores = dot(query, self.vectors.of(items))
        top = tf.math.top_k(scores, tf.minimum(count, tf.size(scores)))
        return padded(Found(tf.gather(items, top.indices), top.values), count)


def _above(members: tf.Tensor, scores: tf.Tensor, marks: tf.Tensor, n: Number) -> tf.Tensor:
    """The members that score no lower than the nth best of `marks`. All, if there is no nth."""
    place = tf.minimum(n - 1, tf.size(marks))
    bar = tf.raw_ops.NthElement(input=tf.concat([marks, [-np.inf]], 0), n=place, reverse=True)
    return tf.gather_nd(members, tf.where(scores >= tf.maximum(bar, NO_SCORE)))
