"""From identities and features to input vectors."""

import zlib

import numpy as np
import pyarrow as pa
import tensorflow as tf

from trainer.ops.noise import Noise
from trainer.ops.ranges import pairs, ranges, row_ids, row_sums, unpaired
from trainer.ops.variables import Derived, untrained
from trainer.settings import Settings
from transforms.columns import Bags, Entities

FEATURE_GAIN = 1.3  # Features are shared by many ids, so they can be trusted to move faster.


def id_hashes(ids: tf.Tensor | pa.Array) -> tf.Tensor:
    """63 bits of each id. Modulo the number of buckets, that is the id's hashed row."""
    strings = ids.to_numpy(zero_copy_only=False) if isinstance(ids, pa.Array) else ids
    return tf.strings.to_hash_bucket_fast(tf.convert_to_tensor(strings, tf.string), (1 << 63) - 1)


class EmbeddingTable(tf.keras.layers.Layer):
    """A layer around an embedding table, of which a training step updates only the rows it read.

    A row's random start depends on the seed, the name and its position alone, so that the table
    can grow. `scale` is its standard deviation.
    """

    def __init__(self, name: str, rows: int, scale: float, settings: Settings) -> None:
        super().__init__(name=name)
        rng = np.random.default_rng([settings.seed, zlib.crc32(name.encode())])
        start = rng.random((rows, settings.dimensions), np.float32)
        start -= 0.5
        start *= scale * 12**0.5
        self.table = tf.Variable(start)


class BagEmbedding(EmbeddingTable):
    """A weighted sum of embeddings: every kind of feature, from a category to a price, is one."""

    def __init__(self, name: str, size: int, settings: Settings) -> None:
        super().__init__(name, size, settings.start_scale / 2, settings)

    def call(self, splits: tf.Tensor, values: tf.Tensor, weights: tf.Tensor) -> tf.Tensor:
        """[n, d], where row r has the tokens `values[splits[r]:splits[r + 1]]`."""
        # Weighting each distinct (value, weight) first leaves a plain segment sum, which is
        # several times faster than a sparse matmul.
        keys = pairs(tf.cast(values, tf.int32), tf.bitcast(weights, tf.int32))
        distinct, position = tf.unique(keys)
        value, weight = unpaired(distinct)
        gain = FEATURE_GAIN * tf.bitcast(weight, tf.float32)
        terms = tf.gather(self.table, value) * gain[:, None]
        return row_sums(terms, position, row_ids(tf.cast(splits, tf.int32)), tf.size(splits) - 1)


class StoredFeatures(Derived):
    """The feature tokens of every identity, held once."""

    def __init__(self, bags: Bags) -> None:
        self.splits = untrained(np.append(0, bags.splits).astype(np.int32))  # Nobody comes first.
        self.values, self.weights = untrained(bags.values), untrained(bags.weights)

    def __call__(self, identity: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor, tf.Tensor]:
        """The arguments of a `BagEmbedding`."""
        splits, at = ranges(*(tf.gather(self.splits, identity + step) for step in (1, 2)))
        return splits, tf.gather(self.values, at), tf.gather(self.weights, at)


class EntityEmbedding(EmbeddingTable):
    """The input vector of a user or an item: its id's row plus its features.

    The table holds the hashed rows and then one row for each identity, so it grows at the end.
    `row` says which of the two an identity uses, and `trust` how much that row counts. Both start
    with an entry for nobody, whose identity is -1.
    """

    def __init__(self, name: str, entities: Entities, settings: Settings, dropout: float) -> None:
        super().__init__(
            name, settings.hash_buckets + len(entities.ids), settings.start_scale, settings
        )
        self.size, self.buckets = len(entities.ids), settings.hash_buckets
        self.min_count, self.half_trust = settings.min_count, settings.half_trust
        self.dropout = dropout if settings.dropout else 0.0
        self.row = untrained(np.append(0, id_hashes(entities.ids).numpy() % self.buckets))
        self.trust = untrained(np.zeros(self.size + 1, np.float32))
        bags = entities.features
        self.features = BagEmbedding(f"{name}_features", bags.size, settings) if bags.size else None
        self.stored = StoredFeatures(bags)

    def call(self, identity: tf.Tensor, noise: Noise | None = None) -> tf.Tensor:
        """[n] → [n, d]; -1 gives zeros.

        Training drops ids at random, rare ones most, so that features learn to stand alone.
        """
        trust = tf.gather(self.trust, identity + 1)
        if noise is not None:
            trust = tf.cast(noise.uniform(tf.shape(trust)) < trust, tf.float32)
        vectors = tf.gather(self.table, tf.gather(self.row, identity + 1)) * trust[:, None]
        return vectors if self.features is None else vectors + self.features(*self.stored(identity))

    def unseen(self) -> tf.Tensor:
        """[buckets, d]: the input vectors of ids that the data set has never met."""
        return tf.gather(self.table, tf.range(self.buckets)) * self._trust_after(np.zeros(1))

    def assign_rows(self, counts: np.ndarray, inherit: bool) -> None:
        """Gives a row of its own to each id with enough examples, and sets how far it is trusted.

        With `inherit`, the new row starts from what the id had learned in its hashed row.
        """
        row = self.row.numpy()
        promoted = np.flatnonzero((counts >= self.min_count) & (row[1:] < self.buckets))
        own = self.buckets + promoted
        if inherit:
            learned = tf.gather(self.table, row[promoted + 1])
            self.table.scatter_update(tf.IndexedSlices(learned, own))
        row[promoted + 1] = own
        self.row.assign(row)
        self.trust.assign(np.append(np.float32(0), self._trust_after(counts)))

    def forget(self, identities: np.ndarray) -> None:
        """Wipes these identities' own rows."""
        blank = tf.zeros([len(identities), self.table.shape[1]])
        self.table.scatter_update(tf.IndexedSlices(blank, self.buckets + identities))

    def _trust_after(self, counts: np.ndarray) -> np.ndarray:
        """An id without examples has none, so it scores as its features alone would."""
        trust = counts / (counts + self.half_trust) if self.half_trust else np.ones(len(counts))
        return ((1 - self.dropout) * trust).astype(np.float32)
