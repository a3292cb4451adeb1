"""The trained towers on raw ids, in few and standard ops, for the export to embed."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import tensorflow as tf

from configs.config import Config
from configs.errors import UserError
from trainer.model.embeddings import EntityEmbedding, id_hashes
from trainer.model.encoders import PAST_EVENTS, Histories
from trainer.model.towers import query_vectors
from trainer.model.two_tower import CHUNK, TwoTower
from trainer.model.variables import take
from trainer.training.archive import read_arrays
from trainer.training.optimiser import model_variables, restore
from trainer.training.record import TrainingRecord
from transforms.dataset import Dataset

Features = tuple[tf.RaggedTensor, tf.RaggedTensor]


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
        near = tf.gather(known, start[:, None] + self.window)
        position = start + tf.raw_ops.LowerBound(sorted_inputs=near, values=hashes[:, None])[:, 0]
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


class FrozenTowers(tf.Module):
    def __init__(self, model: TwoTower, item_ids: pa.Array, user_ids: pa.Array) -> None:
        self.history, self.adds_trend = model.settings.history, model.settings.adds_trend
        self.items = FrozenTable(item_ids, model.items)
        self.users = FrozenTable(user_ids, model.users)
        self.query_tower, self.item_tower = model.query_tower, model.item_tower
        self.item_features = model.items.features
        trend = model.trend.numpy()
        self.trend = tf.Variable(np.append(trend, np.median(trend)), False)  # Last: any new item.

    @classmethod
    def load(cls, config: Config) -> tuple["FrozenTowers", np.ndarray]:
        """The newest checkpoint's towers, and every item's vector by identity."""
        model, item_ids, user_ids = load_model(config)
        return cls(model, item_ids, user_ids), model.item_vectors()

    def identify(self, item_ids: tf.Tensor) -> tf.Tensor:
        """int32 identities in the shape of `item_ids`; -1 for "" and for unknown ids."""
        found, row = self.items.find(tf.reshape(item_ids, [-1]))
        return tf.reshape(tf.where(found, row, -1), tf.shape(item_ids))

    def query(
        self,
        user_id: tf.Tensor,
        history: tf.Tensor,
        seed_item: tf.Tensor | None = None,
        context: Features | None = None,
    ) -> tf.Tensor:
        """[B, d + 1] from `user_id` and `seed_item` [B], and `history` [B, ?] with "" anywhere."""
        informed, user = self.users.lookup(tf.convert_to_tensor(user_id, tf.string))
        histories, has_known_item = self._histories(tf.convert_to_tensor(history, tf.string))
        informed |= has_known_item
        seed = None
        if self.query_tower.has_seed_item:
            found, seed = self.items.lookup(tf.convert_to_tensor(seed_item, tf.string))
            informed |= found
        if context is not None:
            informed |= context[0].row_lengths() > 0
        taste = self.query_tower(
            tf.convert_to_tensor(self.items.vectors), histories, user, seed, context
        )
        return query_vectors(taste, informed, self.adds_trend)

    def item(self, item_id: tf.Tensor, features: Features | None = None) -> tf.Tensor:
        """[B, d + 1]. The given features take the place of those in the catalogue."""
        item_id = tf.convert_to_tensor(item_id, tf.string)
        _, inputs = self.items.lookup(item_id)
        identity = self.identify(item_id) % (self.items.size + 1)
        if features is not None and self.item_features is not None:
            inputs += self.item_features.embedding(*features) - self.item_features(identity)
        return tf.concat([self.item_tower(inputs), tf.gather(self.trend, identity)[:, None]], 1)

    def _histories(self, history: tf.Tensor) -> tuple[Histories, tf.Tensor]:
        """Also says which rows name a known item."""
        rows, is_event = tf.shape(history)[0], history != ""
        later = tf.cumsum(tf.cast(is_event, tf.int32), 1, exclusive=True, reverse=True)
        cells = tf.where(is_event & (later < PAST_EVENTS))
        row, age = tf.cast(cells[:, 0], tf.int32), tf.gather_nd(later, cells)
        found, items = self.items.find(tf.gather_nd(history, cells))
        latest = tf.where(age < self.history)[:, 0]
        pairs = tf.unique(cells[:, 0] * (1 << 32) + tf.cast(items, tf.int64)).y
        past_items, past_row = tf.unstack(tf.bitcast(pairs, tf.int32), axis=1)  # Low half first.
        sizes = tf.math.unsorted_segment_sum(tf.ones_like(past_row, tf.float32), past_row, rows)
        has_known_item = tf.math.unsorted_segment_sum(tf.cast(found, tf.int32), row, rows) > 0
        items, row, age = (tf.gather(part, latest) for part in (items, row, age))
        return Histories(items, row, age, past_items, past_row, sizes), has_known_item


def load_model(config: Config) -> tuple[TwoTower, pa.Array, pa.Array]:
    """The newest checkpoint's model, with the ids of its items and of its users."""
    dataset, record = Dataset.open(config.output), TrainingRecord.latest(config.output)
    if record is None or record.dataset != dataset.fingerprint:
        raise UserError(f"{config.output} holds no model of its data set. Run `towerline train`.")
    items, users = dataset.catalogue(), dataset.users()
    model = TwoTower(record.settings, items, users, record.has_seed_item, dataset.context_size)
    weights = read_arrays(record.file("weights"), skipping=("optimiser/",))
    restore(model_variables(model), weights)
    return model, items.ids, users.ids
