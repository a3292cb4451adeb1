"""The trained towers on raw ids, in few and standard ops, for the export to embed."""

from collections.abc import Sequence

import pyarrow as pa
import tensorflow as tf

from configs.config import Config
from trainer.inputs.batch import Tokens
from trainer.inputs.history import Events, History
from trainer.model.encoders import EmbeddedHistory
from trainer.model.lookup import FrozenTable
from trainer.model.query import Query, with_trend
from trainer.model.two_tower import TwoTower, item_outputs
from trainer.model.weights import read_weights, restore_model
from trainer.records.training import TrainingRecord
from trainer.status import current_training
from transforms.dataset import Dataset

Features = tuple[tf.RaggedTensor, tf.RaggedTensor]


class FrozenTowers(tf.Module):
    def __init__(
        self,
        model: TwoTower,
        item_ids: pa.Array,
        user_ids: pa.Array,
        event_types: Sequence[str] = (),
    ) -> None:
        self.items = FrozenTable(item_ids, model.items)
        self.users = FrozenTable(user_ids, model.users)
        self.event_types = tuple(event_types)
        self.trend, self.settings, self.stored = model.trend, model.settings, model.items.stored
        self.query_model, self.item_tower = model.query, model.item_tower
        self.features = model.items.features

    def identify(self, item_ids: tf.Tensor) -> tf.Tensor:
        """int32 identities in the shape of `item_ids`; -1 for "" and for unknown ids."""
        return self.items.identify(item_ids)

    def identify_user(self, user_id: tf.Tensor) -> tf.Tensor:
        return self.users.identify(user_id)

    def read(
        self,
        user_id: tf.Tensor,
        history: tf.Tensor,
        seed_item: tf.Tensor | None = None,
        context: Features | None = None,
        history_events: tf.Tensor | None = None,
    ) -> Query:
        """From `user_id` and `seed_item` [B], and `history` [B, ?] with "" anywhere."""
        settings, query_model = self.settings, self.query_model
        informed, user = self.users.lookup(tf.convert_to_tensor(user_id, tf.string))
        past, has_known_item = self._history(tf.convert_to_tensor(history), history_events)
        informed |= has_known_item
        seed = seed_row = None
        if query_model.has_seed_item:
            seed_item = tf.convert_to_tensor(seed_item, tf.string)
            found, seed = self.items.lookup(seed_item)
            informed, seed_row = informed | found, self.items.identify(seed_item)
        if context is not None:
            informed |= context[0].row_lengths() > 0
        vectors = tf.convert_to_tensor(self.items.vectors)
        embedded = EmbeddedHistory(vectors, *query_model.read(past), settings.history)
        taste = query_model(embedded, user, seed, context and _tokens(context), training=False)
        return Query(with_trend(taste, informed, settings.adds_trend), past, seed_row)

    def item(self, item_id: tf.Tensor, features: Features | None = None) -> tf.Tensor:
        """[B, d + 1]. Where a row has features, they take the place of those in the catalogue."""
        tower, embedding = self.item_tower, self.features
        item_id = tf.convert_to_tensor(item_id, tf.string)
        (_, inputs), identity = self.items.lookup(item_id), self.identify(item_id)
        if features is not None and embedding is not None:
            replaced = tf.where(features[0].row_lengths() > 0, identity, -1)
            inputs += embedding(*_tokens(features)) - embedding(*self.stored(replaced))
        trend = tf.gather(self.trend, identity + 1)
        return tf.concat([item_outputs(tower, inputs), trend[:, None]], 1)

    def _history(self, ids: tf.Tensor, types: tf.Tensor | None) -> tuple[History, tf.Tensor]:
        """Also says which rows name a known item."""
        is_event = ids != ""
        cells = tf.where(is_event)
        row = tf.cast(cells[:, 0], tf.int32)
        found, items = self.items.find(tf.gather_nd(ids, cells))
        sizes = tf.reduce_sum(tf.cast(is_event, tf.int32), 1)
        stop = tf.cumsum(sizes)
        events = Events.of(row, items, self._types(types, cells))
        known = tf.math.unsorted_segment_sum(tf.cast(found, tf.int32), row, tf.size(sizes)) > 0
        return History(events, stop - sizes, stop), known

    def _types(self, names: tf.Tensor | None, cells: tf.Tensor) -> tf.Tensor | None:
        """Each event's type, or -1 where it is unknown or not given."""
        if not self.event_types:
            return None
        if names is None:
            return tf.fill(tf.shape(cells)[:1], -1)
        matches = tf.gather_nd(names, cells)[:, None] == list(self.event_types)
        numbers = tf.range(1, len(self.event_types) + 1)
        return tf.reduce_sum(tf.cast(matches, tf.int32) * numbers, 1) - 1


def _tokens(features: Features) -> Tokens:
    return Tokens(features[0].row_splits, features[0].values, features[1].values)


def load_model(config: Config, record: TrainingRecord | None = None) -> TwoTower:
    """The model of a checkpoint, by default the newest."""
    dataset, record = Dataset.open(config.output), record or current_training(config)
    items, users = dataset.catalogue(), dataset.users()
    model = TwoTower.of(record.settings, items, users, record.has_seed_item, dataset.context_size)
    restore_model(model, read_weights(record.file("weights"), ("optimiser/", "rescoring/")))
    return model
