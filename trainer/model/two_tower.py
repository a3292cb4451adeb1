"""The two-tower model and its losses."""

from collections.abc import Callable

import numpy as np
import tensorflow as tf
import tensorflow_recommenders as tfrs

from trainer.frequency import StreamingFrequency
from trainer.inputs.batch import Asked, Batch
from trainer.model.embeddings import EntityEmbedding
from trainer.model.encoders import Histories
from trainer.model.noise import Noise
from trainer.model.towers import ItemTower, QueryTower, query_vectors
from trainer.model.trend import period_count
from trainer.model.variables import given
from trainer.retrieval import Retrieval
from trainer.settings import Settings
from transforms.columns import Entities

ITEM_ID_DROPOUT = 0.1
USER_ID_DROPOUT = 0.9  # High, as an id can memorise its user's few targets.
CHUNK = 1 << 15  # items embedded at a time outside training


class TwoTower(tfrs.Model):
    """Targets, seed items and histories share one item embedding."""

    def __init__(
        self,
        settings: Settings,
        items: Entities,
        users: Entities,
        has_seed_item: bool = False,
        context_size: int = 0,
    ) -> None:
        super().__init__()
        self.settings = settings
        self.items = EntityEmbedding("items", items, settings, ITEM_ID_DROPOUT)
        self.users = EntityEmbedding("users", users, settings, USER_ID_DROPOUT)
        self.query_tower = QueryTower(settings, has_seed_item, context_size)
        self.item_tower = ItemTower(settings)
        size = self.items.size
        self.trend = given("trend", np.zeros(size, np.float32))
        self.counted = given("derived/counted", np.zeros(size, np.float32))
        self.by_period = None
        if settings.adds_trend and not settings.pointwise:
            shape = (size, period_count(size))
            self.by_period = given("derived/by_period", np.zeros(shape, np.float32))
        # Two buckets an item, rounded up so that the arrays outlast a growing catalogue.
        buckets = 1 << (2 * max(size, 1 << 14)).bit_length()
        self.estimator = StreamingFrequency(buckets, settings.hashes, settings.alpha)
        frequency: dict[str, Callable | None] = {
            "streaming": self.estimator,
            "counts": self._counted,
            "none": None,
        }
        self.task = Retrieval(settings.temperature, frequency[settings.correction], size)

    def compute_loss(self, inputs: tuple[Batch, tf.Tensor], training: bool = False) -> tf.Tensor:
        """The summed loss of this replica's share of a batch, given the whole batch and the step.

        Every replica takes the whole batch's items as its negatives, so that their losses add up
        to the loss of a single one.
        """
        whole, step = inputs
        replica = tf.distribute.get_replica_context()
        index, replicas = replica.replica_id_in_sync_group, replica.num_replicas_in_sync
        size = tf.size(whole.item)
        start, stop = size * index // replicas, size * (index + 1) // replicas
        batch = whole.rows(start, stop) if replicas > 1 else whole
        own = Noise(self.settings.seed, step, index + 1)
        noise = own if training and not self.settings.paper else None
        if self.settings.pointwise:
            return self._pointwise_loss(batch, own.integers(stop - start, self.items.size), noise)

        shared = Noise(self.settings.seed, step)
        uniform = shared.integers(self.settings.uniform_negatives, self.items.size)
        columns = self.task.columns(whole.item, uniform, training)
        positive = columns.of[start:stop]
        queries, candidates = self.embed(batch.asked, columns.ids, noise)
        offsets = None
        if self.by_period is not None:
            # Popularity at the example's time is given, so the towers learn taste net of trends.
            when = tf.one_hot(batch.period, self.by_period.shape[1])
            offsets = (when, tf.gather(self.by_period, columns.ids))
        masks_seen = self.settings.exclude_seen and not self.settings.paper
        seen = self._seen_columns(batch, columns.ids) if masks_seen else None
        return self.task.loss_over(
            queries, candidates, columns, positive, batch.weight, offsets, seen
        )

    def embed(
        self, asked: Asked, candidates: tf.Tensor, noise: Noise | None = None
    ) -> tuple[tf.Tensor, tf.Tensor]:
        """The towers' outputs for queries and candidates. Each distinct item is looked up once."""
        tower = self.query_tower
        histories = Histories.of(asked.history.ragged(), asked.past.ragged(), noise)
        parts = [candidates, asked.seed_item, histories.items, histories.past_items]
        distinct, position = tf.unique(tf.concat(parts, 0))
        sizes = [tf.size(part) for part in parts]
        of_candidates, of_seeds, of_latest, of_past = tf.split(position, sizes, num=len(parts))
        inputs = self.items(distinct, noise)
        queries = tower(
            inputs,
            histories._replace(items=of_latest, past_items=of_past),
            self.users(asked.user, noise),
            tf.gather(inputs, of_seeds) if tower.has_seed_item else None,
            (asked.context_values.ragged(), asked.context_weights.ragged()),
            noise,
        )
        return queries, self.item_tower(tf.gather(inputs, of_candidates))

    def query_vectors(self, asked: Asked) -> np.ndarray:
        """[B, d + 1], as served."""
        informed = (asked.user >= 0) | (asked.seed_item >= 0)
        for lists in (asked.history, asked.context_values):
            informed |= np.diff(lists.splits) > 0
        taste, _ = self.embed(asked, tf.zeros([0], tf.int32))
        return query_vectors(taste, informed, self.settings.adds_trend).numpy()

    def item_vectors(self) -> np.ndarray:
        """[N, d + 1] by identity, as served: the tower's output, then the item's trend."""
        vectors = np.empty((self.items.size, self.settings.dimensions + 1), np.float32)
        for start in range(0, len(vectors), CHUNK):
            identity = tf.range(start, min(start + CHUNK, len(vectors)))
            vectors[start : start + CHUNK, :-1] = self.item_tower(self.items(identity))
        vectors[:, -1] = self.trend.numpy()
        return vectors

    def _counted(self, identity: tf.Tensor) -> tf.Tensor:
        return tf.gather(self.counted, identity)

    def _seen_columns(self, batch: Batch, columns: tf.Tensor) -> tf.RaggedTensor:
        """What a user already has is no evidence against it, so it is not among their negatives."""
        slots = tf.scatter_nd(columns[:, None], tf.range(tf.size(columns)) + 1, [self.items.size])
        column = tf.gather(slots, batch.asked.past.values) - 1
        present = tf.cast(tf.where(column >= 0)[:, 0], tf.int32)
        splits = tf.searchsorted(present, batch.asked.past.splits)
        return tf.RaggedTensor.from_row_splits(tf.gather(column, present), splits, validate=False)

    def _pointwise_loss(self, batch: Batch, uniform: tf.Tensor, noise: Noise | None) -> tf.Tensor:
        """A logistic loss on each example's own label, and on one negative for each positive."""
        negative = batch.negative
        if "uniform" in self.settings.negatives:
            negative = tf.where(batch.label & (uniform != batch.item), uniform, -1)
        queries, items = self.embed(batch.asked, tf.concat([batch.item, negative], 0), noise)
        logits = tf.reduce_sum(queries * tf.reshape(items, [2, -1, items.shape[1]]), -1)
        labels = tf.cast([batch.label, tf.zeros_like(batch.label)], tf.float32)
        weights = tf.stack([batch.weight, tf.cast(negative >= 0, tf.float32)])
        losses = tf.nn.sigmoid_cross_entropy_with_logits(labels, logits / self.settings.temperature)
        return tf.reduce_sum(weights * losses)
