"""From raw ids to identities and input vectors, inside a served model."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import tensorflow as tf

from trainer.model.embeddings import EntityEmbedding, id_hashes
from trainer.model.two_tower import CHUNK
from trainer.ops.ranges import column, flat
from trainer.ops.variables import take


class SortedHashes(tf.Module):
    """Finds ids by their 63-bit hashes.

    Unlike a lookup table, it needs no building at load time, puts nothing in the graph, and keeps
    user ids out of the export. Hashes are evenly spread, so their first bits tell where to look,
    which spares a binary search's many reads from memory.
    """

    def __init__(self, hashes: np.ndarray) -> None:
        self.shift = 63 - len(hashes).bit_length()
        sizes = np.bincount(hashes >> self.shift, minlength=1 << 63 - self.shift)
        self.window = np.arange(max(sizes.max(), 1), dtype=np.int32)
        self.starts = tf.Variable((np.cumsum(sizes) - sizes).astype(np.int32), False)
        beyond = np.full(len(self.window), np.iinfo(np.int64).max)
        self.hashes = tf.Variable(np.append(hashes, beyond), False)

    def find(self, hashes: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
        """Whether each of `hashes` [n] is known, and how many known ones lie below it."""
        known = tf.convert_to_tensor(self.hashes)
        start = take(self.starts, tf.bitwise.right_shift(hashes, self.shift))
        near = tf.gather(known, column(start) + self.window)
        position = start + flat(tf.raw_ops.LowerBound(sorted_inputs=near, values=column(hashes)))
        return tf.gather(known, position) == hashes, position


class FrozenTable(tf.Module):
    """The input vector of each identity, features included, then the hashed rows, then zeros."""

    def __init__(self, ids: pa.Array, embedding: EntityEmbedding) -> None:
        self.size, self.buckets = embedding.size, embedding.buckets
        named = np.flatnonzero(pc.not_equal(ids, "").to_numpy(zero_copy_only=False))
        hashes = id_hashes(ids).numpy()[named]
        order = np.argsort(hashes)
        self.hashes = SortedHashes(hashes[order])
        self.identities = tf.Variable(np.append(named[order], -1).astype(np.int32), False)
        vectors = np.zeros((self.size + self.buckets + 1, embedding.table.shape[1]), np.float32)
        for start in range(0, len(named), CHUNK):
            identity = named[start : start + CHUNK]
            vectors[identity] = embedding(tf.constant(identity, tf.int32))
        vectors[self.size : -1] = embedding.unseen()
        self.vectors = tf.Variable(vectors, False)

    def find(self, ids: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
        """[n] strings → whether each is known, and its row of `vectors`, hashed where it is not."""
        hashes = id_hashes(ids)
        found, position = self.hashes.find(hashes)
        hashed = tf.cast(hashes % self.buckets, tf.int32) + self.size
        return found, tf.where(found, take(self.identities, position), hashed)

    def lookup(self, ids: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
        """[n] strings → whether each is known, and its input vector, which is zero for ""."""
        found, row = self.find(ids)
        row = tf.where(ids == "", self.size + self.buckets, row)
        return found, take(self.vectors, row)

    def identify(self, ids: tf.Tensor) -> tf.Tensor:
        """int32 identities in the shape of `ids`; -1 for "" and for unknown ids."""
        found, position = self.hashes.find(id_hashes(flat(ids)))
        return tf.reshape(tf.where(found, take(self.identities, position), -1), tf.shape(ids))
