"""From identities and features to input vectors."""

import numpy as np
import pyarrow as pa
import tensorflow as tf

from trainer.inputs.batch import row_ids
from trainer.model.noise import Noise
from trainer.model.variables import given, learned
from trainer.ops.sums import row_sums
from trainer.settings import Settings
from transforms.columns import Bags, Entities

START_SCALE = 0.05
FEATURE_GAIN = 1.3  # Features are shared by many ids, so they can be trusted to move faster.
HALF_TRUST = 8  # An id with this many examples counts half; features make up the rest.


def id_hashes(ids: tf.Tensor | pa.Array) -> tf.Tensor:
    """63 bits of each id. Modulo the number of buckets, that is the id's hashed row."""
    strings = ids.to_numpy(zero_copy_only=False) if isinstance(ids, pa.Array) else ids
    return tf.strings.to_hash_bucket_fast(tf.convert_to_tensor(strings, tf.string), (1 << 63) - 1)


class BagEmbedding(tf.Module):
    """A weighted sum of embeddings: every kind of feature, from a category to a price, is one."""

    def __init__(self, name: str, size: int, settings: Settings) -> None:
        self.table = learned(name, (size, settings.dimensions), START_SCALE / 2, settings.seed)

    def __call__(self, values: tf.RaggedTensor, weights: tf.RaggedTensor) -> tf.Tensor:
        """[n, ?] and [n, ?] → [n, d]."""
        # Weighting each distinct (value, weight) first leaves a plain segment sum, which is
        # several times faster than a sparse matmul.
        halves = [tf.cast(values.values, tf.int32), tf.bitcast(weights.values, tf.int32)]
        distinct, position = tf.unique(tf.bitcast(tf.stack(halves, 1), tf.int64))
        value, weight = tf.unstack(tf.bitcast(distinct, tf.int32), axis=1)
        gain = FEATURE_GAIN * tf.bitcast(weight, tf.float32)
        terms = tf.gather(self.table, value) * gain[:, None]
        return row_sums(terms, position, row_ids(values), values.nrows(tf.int32))


class StoredFeatures(tf.Module):
    """The features of every identity, held once, and their embeddings."""

    def __init__(self, name: str, bags: Bags, settings: Settings) -> None:
        self.embedding = BagEmbedding(f"{name}/features", bags.size, settings)
        self.splits = given(f"{name}/stored/splits", bags.splits.astype(np.int64))
        self.values = given(f"{name}/stored/values", bags.values.astype(np.int64))
        self.weights = given(f"{name}/stored/weights", bags.weights)

    def __call__(self, identity: tf.Tensor) -> tf.Tensor:
        spans = tf.ragged.range(
            tf.gather(self.splits, identity), tf.gather(self.splits, identity + 1)
        )
        values, weights = (tf.gather(part, spans.values) for part in (self.values, self.weights))
        return self.embedding(spans.with_values(values), spans.with_values(weights))


class EntityEmbedding(tf.Module):
    """The input vector of a user or an item: its id's row plus its features.

    The table holds the hashed rows and then one row for each identity, so it grows at the end.
    `row` says which of the two an identity uses.
    """

    def __init__(self, name: str, entities: Entities, settings: Settings, dropout: float) -> None:
        self.size, self.buckets = len(entities.ids), settings.hash_buckets
        self.min_count, self.dropout = settings.min_count, 0.0 if settings.paper else dropout
        self.half_trust = 0 if settings.paper else HALF_TRUST
        shape = (self.buckets + self.size, settings.dimensions)
        self.table = learned(f"{name}/table", shape, START_SCALE, settings.seed)
        # One spare entry at the end stands for nobody, with no trust.
        hashed = np.append(id_hashes(entities.ids).numpy() % self.buckets, 0)
        self.row = given(f"{name}/row", hashed)
        self.trust = given(f"{name}/trust", np.zeros(self.size + 1, np.float32))
        bags = entities.features
        padded = Bags(np.append(bags.splits, bags.splits[-1]), bags.values, bags.weights, bags.size)
        self.features = StoredFeatures(name, padded, settings) if bags.size else None

    def __call__(self, identity: tf.Tensor, noise: Noise | None = None) -> tf.Tensor:
        """[n] → [n, d]; -1 gives zeros.

        Training drops ids at random, rare ones most, so that features learn to stand alone.
        """
        identity %= self.size + 1
        trust = tf.gather(self.trust, identity)
        if noise is not None:
            trust = tf.cast(noise.uniform(tf.shape(trust)) < trust, tf.float32)
        vectors = tf.gather(self.table, tf.gather(self.row, identity)) * trust[:, None]
        return vectors if self.features is None else vectors + self.features(identity)

    def unseen(self) -> tf.Tensor:
        """[buckets, d]: the input vectors of ids that the data set has never met."""
        return tf.gather(self.table, tf.range(self.buckets)) * self._trust_after(0)

    def admit(self, counts: np.ndarray, inherit: bool) -> None:
        """Gives a row of its own to each id with enough examples, and sets how far it is trusted.

        With `inherit`, the new row starts from what the id had learned in its hashed row.
        """
        row = self.row.numpy()
        promoted = np.flatnonzero((counts >= self.min_count) & (row[:-1] < self.buckets))
        own = self.buckets + promoted
        if inherit:
            self.table.scatter_update(tf.IndexedSlices(tf.gather(self.table, row[promoted]), own))
        row[promoted] = own
        self.row.assign(row)
        self.trust.assign(np.append(self._trust_after(counts), 0).astype(np.float32))

    def forget(self, identities: np.ndarray) -> None:
        """Wipes these identities' own rows."""
        blank = tf.zeros([len(identities), self.table.shape[1]])
        self.table.scatter_update(tf.IndexedSlices(blank, self.buckets + identities))

    def _trust_after(self, counts: np.ndarray | int) -> np.ndarray | float:
        return (1 - self.dropout) * (counts + 0.1) / (counts + 0.1 + self.half_trust)
