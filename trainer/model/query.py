"""The query side of the model, which the trainer and the export both call."""

from typing import NamedTuple

import numpy as np
import tensorflow as tf

from trainer.inputs.batch import Tokens
from trainer.inputs.history import DistinctPast, History, Latest
from trainer.model.embeddings import BagEmbedding
from trainer.model.encoders import EmbeddedHistory
from trainer.ops.noise import Noise
from trainer.ops.ranges import column
from trainer.settings import Settings

DROPOUT = 0.1
TYPE_DECAY = 0.3  # what an event weighs against the one after it, in its type's pool


class Query(NamedTuple):
    """A request as the second stage reads it. An unknown item lies beyond the identities."""

    vector: tf.Tensor  # [B, d + 1]
    history: History
    seed_item: tf.Tensor | None  # [B]

    def take(self, rows: tf.Tensor) -> "Query":
        events, start, stop = self.history
        history = History(events, tf.gather(start, rows), tf.gather(stop, rows))
        seed_item = None if self.seed_item is None else tf.gather(self.seed_item, rows)
        return Query(tf.gather(self.vector, rows), history, seed_item)


def unit(vectors: tf.Tensor) -> tf.Tensor:
    return vectors * tf.math.rsqrt(tf.reduce_sum(tf.square(vectors), -1, keepdims=True) + 1e-6)


def with_trend(taste: tf.Tensor, informed: tf.Tensor, adds_trend: bool) -> tf.Tensor:
    """[B, d + 1]. The last dimension meets an item's trend, and is all an uninformed query has."""
    informed = column(tf.cast(informed, tf.float32))
    return tf.concat([taste * informed, tf.ones_like(informed) if adds_trend else 1 - informed], 1)


class QueryModel(tf.keras.layers.Layer):
    """Encodes the history, and passes it through the tower with the query's other inputs."""

    def __init__(
        self,
        encoder: tf.keras.layers.Layer,
        tower: tf.keras.layers.Layer,
        settings: Settings,
        has_seed_item: bool,
        context_size: int,
    ) -> None:
        super().__init__()
        self.encoder, self.tower, self.length = encoder, tower, settings.history
        self.has_seed_item = has_seed_item
        self.context = BagEmbedding("context", context_size, settings) if context_size else None
        self.types = settings.event_types
        if self.types:  # The first row is for a type that is unknown.
            self.type_gains = tf.Variable(tf.ones([1 + self.types, settings.dimensions]))

    def read(self, history: History, noise: Noise | None = None) -> tuple[Latest, DistinctPast]:
        """The parts of a history that the encoder takes."""
        latest = history.latest(self.length, noise)
        if getattr(self.encoder, "reads_past", True):
            return latest, history.past(noise)
        nothing = tf.zeros([0], tf.int32)
        return latest, DistinctPast(nothing, nothing, tf.zeros_like(history.stop, tf.float32))

    def call(
        self,
        history: EmbeddedHistory,
        user: tf.Tensor,
        seed_item: tf.Tensor | None,
        context: Tokens | None,
        noise: Noise | None = None,
    ) -> tf.Tensor:
        """Unit vectors [B, d], where `user` and `seed_item` are input vectors [B, d]."""
        history, by_type = self._typed(history)
        encoded = self.encoder(history)
        others = [user] if seed_item is None else [user, seed_item]
        if self.context is not None and context is not None:
            others.append(self.context(*context))
        parts = [encoded, *by_type, *others]
        inputs = tf.concat([column(part) if part.shape.rank == 2 else part for part in parts], 1)
        if noise is not None:
            inputs *= noise.dropout_mask(tf.shape(user), DROPOUT)[:, None]
        return unit(self.tower(inputs))

    def _typed(self, history: EmbeddedHistory) -> tuple[EmbeddedHistory, list[tf.Tensor]]:
        """An event's type scales its item's vector. The tower also gets each type's last events.

        So a view and a purchase can differ in how much they say, and in what they lead to.
        """
        vectors, latest, past = history.vectors, history.latest, history.past
        if latest.types is None:
            return history, []
        types, events = tf.minimum(latest.types, self.types - 1), tf.gather(vectors, latest.items)
        weight_by_age = TYPE_DECAY ** np.arange(self.length, dtype="f").clip(0, 16)
        recent = events * tf.gather(weight_by_age, latest.age)[:, None]
        cell = tf.where(types < 0, -1, latest.row * self.types + types)
        by_type = tf.math.unsorted_segment_sum(recent, cell, history.queries * self.types)
        events *= tf.gather(tf.convert_to_tensor(self.type_gains), types + 1)
        # Each item of the pasts is copied once, however many queries have it.
        had, places = tf.unique(past.items)
        vectors, count = tf.concat([events, tf.gather(vectors, had)], 0), tf.size(latest.items)
        latest, past = latest._replace(items=tf.range(count)), past._replace(items=count + places)
        by_type = tf.reshape(by_type, [-1, self.types, vectors.shape[1]])
        return EmbeddedHistory(vectors, latest, past, history.length), [by_type]
