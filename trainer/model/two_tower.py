"""The two-tower model and its losses."""

from collections.abc import Callable
from typing import Self

import numpy as np
import tensorflow as tf
import tensorflow_recommenders as tfrs

from trainer.frequency import StreamingFrequency
from trainer.inputs.batch import Batch, QueryInputs
from trainer.inputs.history import Events, History
from trainer.model.embeddings import EntityEmbedding
from trainer.model.encoders import EmbeddedHistory
from trainer.model.query import QueryModel, unit, with_trend
from trainer.ops.noise import Noise
from trainer.ops.variables import Derived, seeded, untrained
from trainer.retrieval import Retrieval
from trainer.settings import Settings, layer_class
from trainer.trend.counts import period_count
from transforms.columns import Entities

ITEM_ID_DROPOUT = 0.1
USER_ID_DROPOUT = 0.9  # High, as an id can memorise its user's few targets.
CHUNK = 1 << 15  # items embedded at a time outside training
QUERY_CHUNK = 4096


class Popularity(Derived):
    """What the loss is told of each item's popularity."""

    def __init__(self, items: int, periods: int) -> None:
        self.inclusion = untrained(np.zeros(items, np.float32))  # its chance of being in a batch
        self.by_period = untrained(np.zeros((items, periods), np.float32)) if periods else None


class TwoTower(tfrs.Model):
    """Targets, seed items and histories share one item embedding."""

    def __init__(
        self,
        items: EntityEmbedding,
        users: EntityEmbedding,
        query: QueryModel,
        item_tower: tf.keras.layers.Layer,
        settings: Settings,
    ) -> None:
        super().__init__()
        self.items, self.users, self.query, self.item_tower = items, users, query, item_tower
        self.settings, size = settings, items.size
        self.trend = untrained(np.zeros(size + 1, np.float32))  # First: an item that is unknown.
        by_period = settings.adds_trend and not settings.pointwise
        self.popularity = Popularity(size, period_count(size) if by_period else 0)
        # Two buckets an item, rounded up so that the arrays outlast a growing catalogue.
        buckets = 1 << (2 * max(size, 1 << 14)).bit_length()
        self.estimator = StreamingFrequency(buckets, settings.hashes, settings.alpha)
        frequency: dict[str, Callable | None] = {
            "streaming": self.estimator,
            "counts": lambda identity: tf.gather(self.popularity.inclusion, identity),
            "none": None,
        }
        self.task = Retrieval(
            temperature=settings.temperature,
            frequency=frequency[settings.correction],
            catalogue_size=size,
        )

    @classmethod
    def of(
        cls,
        settings: Settings,
        items: Entities,
        users: Entities,
        has_seed_item: bool = False,
        context_size: int = 0,
    ) -> Self:
        """With the layers that the settings name, and all of their variables made."""
        width = settings.dimensions
        with seeded(settings.seed):
            encoder = layer_class(settings.encoder)(width, settings.history)
            tower = layer_class(settings.query_tower)(width)
            model = cls(
                EntityEmbedding("items", items, settings, ITEM_ID_DROPOUT),
                EntityEmbedding("users", users, settings, USER_ID_DROPOUT),
                QueryModel(encoder, tower, settings, has_seed_item, context_size),
                layer_class(settings.item_tower)(width),
                settings,
            )
            zero = tf.zeros([1], tf.int32)
            events = Events.of(zero, zero, zero if settings.event_types else None)
            model.embed(QueryInputs.of_strangers(1), events, zero)
        return model

    def compute_loss(
        self, inputs: tuple[Batch, Events, tf.Tensor], training: bool = False
    ) -> tf.Tensor:
        """The summed loss of this replica's share of a batch, given the whole batch and the step.

        Every replica takes the whole batch's items as its negatives, so that their losses add up
        to the loss of a single one.
        """
        whole, events, step = inputs
        settings, replica = self.settings, tf.distribute.get_replica_context()
        index, replicas = replica.replica_id_in_sync_group, replica.num_replicas_in_sync
        size = tf.size(whole.item)
        start, stop = size * index // replicas, size * (index + 1) // replicas
        batch = whole.rows(start, stop) if replicas > 1 else whole
        own = Noise(settings.seed, step, index + 1)
        noise = own if training and settings.dropout else None

        def embed(candidates: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
            return self.embed(batch.query, events, candidates, noise, training)

        if settings.pointwise:
            return self._pointwise_loss(batch, own.integers(stop - start, self.items.size), embed)
        uniform = Noise(settings.seed, step).integers(settings.uniform_negatives, self.items.size)
        columns = self.task.columns(whole.item, uniform, training)
        offsets = seen = None
        if (by_period := self.popularity.by_period) is not None:
            # Popularity at the example's time is given, so the towers learn taste net of trends.
            when = tf.one_hot(batch.period, by_period.shape[1])
            offsets = (when, tf.gather(by_period, columns.ids))
        if settings.exclude_seen and settings.masks_seen:
            history = History(events, batch.query.start, batch.query.stop)
            seen = self._seen_columns(history, columns.ids)
        positive = columns.of[start:stop]
        return self.task.loss_over(
            *embed(columns.ids), columns, positive, batch.weight, offsets, seen
        )

    def embed(
        self,
        query: QueryInputs,
        events: Events,
        candidates: tf.Tensor,
        noise: Noise | None = None,
        training: bool = False,
    ) -> tuple[tf.Tensor, tf.Tensor]:
        """The towers' outputs for queries and candidates. Each distinct item is looked up once."""
        latest, past = self.query.read(History(events, query.start, query.stop), noise)
        parts = [candidates, query.seed_item, latest.items, past.items]
        distinct, position = tf.unique(tf.concat(parts, 0))
        sizes = [tf.size(part) for part in parts]
        of_candidates, of_seeds, of_latest, of_past = tf.split(position, sizes, num=len(parts))
        inputs = self.items(distinct, noise)
        latest, past = latest._replace(items=of_latest), past._replace(items=of_past)
        queries = self.query(
            EmbeddedHistory(inputs, latest, past, self.settings.history),
            self.users(query.user, noise),
            tf.gather(inputs, of_seeds) if self.query.has_seed_item else None,
            query.context,
            noise,
            training=training,
        )
        return queries, item_outputs(self.item_tower, tf.gather(inputs, of_candidates), training)

    def query_vectors(self, query: QueryInputs, events: Events) -> np.ndarray:
        """[B, d + 1], as served."""
        informed = (query.user >= 0) | (query.seed_item >= 0) | (query.stop > query.start)
        informed |= np.diff(query.context.splits) > 0
        no_items = tf.zeros([0], tf.int32)
        taste = np.empty((len(informed), self.settings.dimensions), np.float32)
        for start in range(0, len(taste), QUERY_CHUNK):
            stop = start + QUERY_CHUNK
            taste[start:stop], _ = self.embed(query.rows(start, stop), events, no_items)
        return with_trend(taste, informed, self.settings.adds_trend).numpy()

    def item_vectors(self) -> np.ndarray:
        """[N, d + 1] by identity, as served: the tower's output, then the item's trend."""
        vectors = np.empty((self.items.size, self.settings.dimensions + 1), np.float32)
        for start in range(0, len(vectors), CHUNK):
            inputs = self.items(tf.range(start, min(start + CHUNK, len(vectors))))
            vectors[start : start + CHUNK, :-1] = item_outputs(self.item_tower, inputs)
        vectors[:, -1] = self.trend.numpy()[1:]
        return vectors

    def _seen_columns(self, history: History, columns: tf.Tensor) -> tf.RaggedTensor:
        """What a user already has is no evidence against it, so it is not among their negatives."""
        splits, items = history.distinct()
        slots = tf.scatter_nd(columns[:, None], tf.range(tf.size(columns)) + 1, [self.items.size])
        column = tf.gather(slots, items)
        present = tf.cast(tf.where(column)[:, 0], tf.int32)
        values, splits = tf.gather(column, present) - 1, tf.searchsorted(present, splits)
        return tf.RaggedTensor.from_row_splits(values, splits, validate=False)

    def _pointwise_loss(self, batch: Batch, uniform: tf.Tensor, embed: Callable) -> tf.Tensor:
        """A logistic loss on each example's own label, and on one negative for each positive."""
        negative = batch.negative
        if "uniform" in self.settings.negatives:
            negative = tf.where(batch.label & (uniform != batch.item), uniform, -1)
        queries, items = embed(tf.concat([batch.item, negative], 0))
        logits = tf.reduce_sum(queries * tf.reshape(items, [2, -1, items.shape[1]]), -1)
        labels = tf.cast([batch.label, tf.zeros_like(batch.label)], tf.float32)
        weights = tf.stack([batch.weight, tf.cast(negative >= 0, tf.float32)])
        losses = tf.nn.sigmoid_cross_entropy_with_logits(labels, logits / self.settings.temperature)
        return tf.reduce_sum(weights * losses)


def item_outputs(
    tower: tf.keras.layers.Layer, inputs: tf.Tensor, training: bool = False
) -> tf.Tensor:
    """Unit vectors [n, d] from items' input vectors [n, d]."""
    return unit(tower(inputs[:, None], training=training))
