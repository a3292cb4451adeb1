"""Searches ScaNN's leaves with standard ops, so that stock TF Serving can load the index.

A query picks its best leaves, scores their items from 8-bit codes, and rescores the best exactly.
"""

import numpy as np
import tensorflow as tf

from trainer.export.exact import Index, Vectors, take
from trainer.export.partition import Partition
from trainer.export.rows import NOBODY, Found, best, dot, map_rows, padded

BLOCK = 16
"""Items are fetched this many at a time. Each leaf is padded to whole blocks."""
TILE_BYTES = 600_000
"""Codes are turned into floats this much at a time, which stays in a core's cache."""
MAX_TILES = 12
GROUP = 8
SCANNED_PER_RESCORED = 256


class LeafIndex(Index):
    kind = "scann"

    def __init__(self, vectors: Vectors, values: np.ndarray, partition: Partition) -> None:
        super().__init__()
        sizes = np.bincount(partition.leaf)
        blocks = -(-sizes // BLOCK)
        ends = np.cumsum(blocks, dtype=np.int32)
        starts = (ends - blocks).astype(np.int32)
        items = np.full(ends[-1] * BLOCK, NOBODY, np.int32)
        gaps = np.repeat(starts * BLOCK - (np.cumsum(sizes) - sizes), sizes)
        items[np.arange(len(values)) + gaps] = np.argsort(partition.leaf, kind="stable")
        codes, steps = _quantised(values, items)

        self.vectors = vectors
        self.leaves = len(sizes)
        self.first_blocks = int(blocks[partition.bonus.argmax()])
        self.mean_blocks = float(np.average(blocks, weights=sizes))
        self.centres = tf.Variable(partition.centres, trainable=False)
        self.bonus = tf.Variable(partition.bonus, trainable=False)
        self.starts = tf.Variable(starts, trainable=False)
        self.ends = tf.Variable(ends, trainable=False)
        self.items = tf.Variable(items.reshape(-1, BLOCK), trainable=False)
        self.codes = tf.Variable(codes.reshape(ends[-1], -1), trainable=False)
        self.steps = tf.Variable(steps, trainable=False)

    def search(self, queries: tf.Tensor, count: int | tf.Tensor, depth: int | tf.Tensor) -> Found:
        return map_rows(lambda query: self._search_one(query, count, depth), [queries])

    def _search_one(
        self, query: tf.Tensor, count: int | tf.Tensor, depth: int | tf.Tensor
    ) -> Found:
        leaves = tf.math.top_k(dot(query, self.centres) + self.bonus, depth, sorted=False).indices
        blocks = tf.raw_ops.RaggedRange(
            starts=take(self.starts, leaves), limits=take(self.ends, leaves), deltas=1
        ).rt_dense_values
        items = tf.reshape(take(self.items, blocks), [-1])
        rough = self._rough_scores(query * self.steps, self._tiles(blocks, depth))

        # The nth best of the groups' maxima lets at least n items through, at half a top-k's cost.
        maxima = tf.reduce_max(tf.reshape(rough, [GROUP, -1]), 0)
        wanted = count + tf.size(rough) // SCANNED_PER_RESCORED
        everything = tf.reduce_min(rough, keepdims=True)
        bar = tf.raw_ops.NthElement(
            input=tf.concat([maxima, everything], 0),
            n=tf.minimum(wanted, tf.size(maxima)),
            reverse=True,
        )
        items = tf.gather_nd(items, tf.where((rough >= bar) & (items != NOBODY)))
        return padded(best(items, dot(query, self.vectors.of(items)), count), count)

    def _tiles(self, blocks: tf.Tensor, depth: int | tf.Tensor) -> list[tf.Tensor]:
        """A graph's shape is fixed, so the number of tiles follows from the usual size of a scan."""
        if not isinstance(depth, int):
            return [blocks]
        usual = self.first_blocks + (depth - 1) * self.mean_blocks
        tiles = min(MAX_TILES, 1 + int(usual * self.codes.shape[1] * 4 / TILE_BYTES))
        size = int(usual / tiles) + 1
        bounds = [size * tile for tile in range(tiles)]
        return [blocks[start:end] for start, end in zip(bounds, [*bounds[1:], None], strict=True)]

    def _rough_scores(self, query: tf.Tensor, tiles: list[tf.Tensor]) -> tf.Tensor:
        row = query[None]
        scores = []
        for blocks in tiles:
            codes = tf.reshape(take(self.codes, blocks), [-1, self.vectors.dimensions])
            scores.append(tf.matmul(row, tf.cast(codes, tf.float32), transpose_b=True))
        return tf.reshape(tf.concat(scores, 1), [-1])


def _quantised(values: np.ndarray, items: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Codes for `items`, as steps from the mean vector. Padding gets the mean, which rarely wins."""
    mean = values.mean(0, dtype=np.float64).astype(np.float32)
    steps = np.maximum(np.maximum(values.max(0) - mean, mean - values.min(0)) / 127, 1e-12)
    codes = np.empty((len(items), values.shape[1]), np.int8)
    for start in range(0, len(items), 4096):
        rows = slice(start, start + 4096)
        codes[rows] = np.rint((values[items[rows]] - mean) / steps)
    codes[items == NOBODY] = 0
    return codes, steps
