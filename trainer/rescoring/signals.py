"""What the scorer sees of a query and a candidate: one definition for fitting and for serving.

Items are rows of the `Tables` here, so 0 is padding. No op is a branch or a loop.
"""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import numpy as np
import tensorflow as tf

from trainer.inputs.history import History, Latest
from trainer.ops.ranges import column, row_ids
from trainer.rescoring.joins import heaviest, matched_sums
from trainer.rescoring.tables import ITEM_SIGNALS, KINDS, Tables

# How many of the latest events each group of signals reads, and what an event weighs against the
# one after it in each of the group's sums.
LIKENESS_EVENTS = 16
NEAR_EVENTS, NEAR_DECAYS = 64, (0.99, 0.85, 0.3)
PAST_ITEMS, PAST_NEIGHBOURS = 300, 24  # distinct items, and so many neighbours of each
KIND_EVENTS, KIND_DECAYS = 300, (0.998, 0.8)
OWN_EVENTS, OWN_DECAYS = 2000, (1.0, 0.998, 0.99, 0.95, 0.7)

NEAR_SCALE = 30  # makes a typical weight large enough for a logarithm to bend it
OWN_JOINERS = 200
NEAR_JOINERS = (24, 12, 6, 6)  # neighbours of the last event, of the one before...

Vectors = Callable[[tf.Tensor], tf.Tensor]
"""From identities [...] to the items' served vectors [..., d + 1]."""


class Shape(NamedTuple):
    """Which signals a model has."""

    repeats: bool
    event_types: int

    def groups(self) -> dict[str, int]:
        """How many signals each group has, in order. The first two are the first stage's score."""
        types = self.event_types
        return {
            "taste": 1,
            "forecast": 1,
            **ITEM_SIGNALS,
            "release gap": 2,
            "likeness": 4,
            "neighbours": 2 * len(NEAR_DECAYS) + types + 2 * (not self.repeats),
            "kind": KINDS * len(KIND_DECAYS),
            "own": (len(OWN_DECAYS) + 2 * types) * self.repeats,
            "history": 2 + types,
        }

    @property
    def signals(self) -> int:
        return sum(self.groups().values())


class Signals:
    """For a batch of queries."""

    def __init__(
        self, tables: Tables, shape: Shape, history: History, seed_item: tf.Tensor | None
    ) -> None:
        self.tables, self.shape, self.history = tables, shape, history
        self.queries = tf.size(history.stop)
        self._sums = partial(matched_sums, keys_below=tables.born.shape[0])
        self.near = near = self._with_seed(self._latest(NEAR_EVENTS), seed_item)
        self.own = self._latest(OWN_EVENTS) if shape.repeats else None
        cells, size = tf.stack([near.row, near.age], 1), [self.queries, NEAR_EVENTS + 1]
        self.latest = tf.scatter_nd(cells, near.items, size)[:, :LIKENESS_EVENTS]  # newest first

    def joiners(self) -> tf.Tensor:
        """[B, ?] identities, padded with -1: likely items that an inner product may miss."""
        neighbours = tf.gather(self.tables.neighbours, self.latest[:, : len(NEAR_JOINERS)])
        places = [
            age * neighbours.shape[2] + place
            for age, count in enumerate(NEAR_JOINERS)
            for place in range(count)
        ]
        parts = [tf.gather(tf.reshape(neighbours, [self.queries, -1]), places, axis=1)]
        parts.append(tf.tile(tf.expand_dims(self.tables.newest, 0), [self.queries, 1]))
        if own := self.own:
            weights = tf.gather(_decayed(OWN_DECAYS, OWN_EVENTS)[:, 1], own.age)
            parts.append(heaviest(self.queries, own.row, own.items, weights, OWN_JOINERS))
        return tf.concat(parts, 1) - 1

    def __call__(self, query: tf.Tensor, candidates: tf.Tensor, vectors_of: Vectors) -> tf.Tensor:
        """[B, C, signals] for `query` [B, d + 1] and the identities `candidates` [B, C]."""
        rows, vectors = self._rows(candidates), vectors_of(tf.maximum(candidates, 0))
        taste, likeness = self._cosines(query, vectors, vectors_of)
        counts = [
            self._neighbours(rows),
            *self._past_neighbours(rows),
            self._kinds(rows),
            *self._own(rows),
        ]
        parts = [
            taste,
            vectors[:, :, -1:] * query[:, None, -1:],
            tf.gather(self.tables.signals, rows),
            self._release_gaps(rows),
            likeness,
            tf.math.log(1 + tf.concat(counts, 2)),
            tf.tile(column(self._of_history()), [1, tf.shape(rows)[1], 1]),
        ]
        return tf.ensure_shape(tf.concat(parts, 2), [None, None, self.shape.signals])

    def _cosines(
        self, query: tf.Tensor, vectors: tf.Tensor, vectors_of: Vectors
    ) -> tuple[tf.Tensor, tf.Tensor]:
        """With the query; and with the latest items: the last, two maxima, and a soft count."""
        real = tf.expand_dims(tf.cast(self.latest > 0, tf.float32), 2)
        sides = tf.concat([column(query), vectors_of(tf.maximum(self.latest - 1, 0)) * real], 1)
        without_trend = np.append(np.ones(query.shape[1] - 1), 0).astype(np.float32)
        cosines = tf.matmul(sides * without_trend, vectors, transpose_b=True)  # [B, 1 + L, C]
        each = cosines[:, 1:]
        close = tf.math.log(1 + 10 * tf.reduce_sum(tf.square(tf.square(tf.nn.relu(each))), 1))
        likeness = [cosines[:, 1], tf.reduce_max(cosines[:, 1:5], 1), tf.reduce_max(each, 1), close]
        return cosines[:, 0, :, None], tf.stack(likeness, 2)

    def _release_gaps(self, rows: tf.Tensor) -> tf.Tensor:
        """How much newer a candidate is than the last item, and than the newest of the latest.

        A request has no clock, but a reader's last articles tell the time.
        """
        latest = tf.gather(self.tables.born, self.latest)
        newest = tf.reduce_max(tf.where(tf.math.is_nan(latest), -np.inf, latest), 1)
        marks = tf.stack([latest[:, 0], newest], 1)
        gaps = tf.expand_dims(tf.gather(self.tables.born, rows), 2) - column(marks)
        gaps = tf.where(tf.math.is_finite(gaps), gaps, 0.0)
        return tf.sign(gaps) * tf.math.log(1 + tf.abs(gaps))

    def _neighbours(self, rows: tf.Tensor) -> tf.Tensor:
        """How often a candidate came around the latest items, and after them."""
        near = self.near
        weights = tf.cast(tf.gather(self.tables.weights, near.items), tf.float32)  # [n, K, 2]
        decays = tf.gather(NEAR_SCALE * _decayed(NEAR_DECAYS, NEAR_EVENTS + 1), near.age)
        factors, channels = [decays, decays], [0] * len(NEAR_DECAYS) + [1] * len(NEAR_DECAYS)
        if near.types is not None:
            factors.append(near.types * decays[:, -1:])
            channels += [1] * self.shape.event_types
        picked = tf.matmul(tf.reshape(weights, [-1, 2]), np.eye(2, dtype=np.float32)[:, channels])
        terms = tf.reshape(picked, [-1, weights.shape[1], len(channels)])
        terms *= column(tf.concat(factors, 1))
        return self._sums(rows, near.row, tf.gather(self.tables.neighbours, near.items), terms)

    def _past_neighbours(self, rows: tf.Tensor) -> list[tf.Tensor]:
        """The same over a longer past. Where repeats count, the user's own items say more."""
        if self.shape.repeats:
            return []
        splits, items = self.history.distinct(PAST_ITEMS)
        neighbours, weights = (
            tf.gather(table, self._rows(items))[:, :PAST_NEIGHBOURS]
            for table in (self.tables.neighbours, self.tables.weights)
        )
        around = NEAR_SCALE / 3 * tf.cast(weights[:, :, :1], tf.float32)
        terms = tf.concat([around, tf.square(around)], 2)
        return [self._sums(rows, row_ids(splits), neighbours, terms)]

    def _kinds(self, rows: tf.Tensor) -> tf.Tensor:
        """How often the user had items of each of a candidate's kinds."""
        past = self._latest(KIND_EVENTS)
        had, wanted = (tf.gather(self.tables.kinds, items) for items in (past.items, rows))
        decays = tf.gather(_decayed(KIND_DECAYS, KIND_EVENTS), past.age)
        terms = column(decays) * tf.expand_dims(tf.cast(had > 0, tf.float32), 2)
        sums = self._sums(tf.reshape(wanted, [self.queries, -1]), past.row, had, terms)
        return tf.reshape(sums, [self.queries, -1, KINDS * len(KIND_DECAYS)])

    def _own(self, rows: tf.Tensor) -> list[tf.Tensor]:
        """How often the user had the candidate itself, where repeats count."""
        if (own := self.own) is None:
            return []
        terms = tf.gather(3 * _decayed(OWN_DECAYS, OWN_EVENTS), own.age)
        if own.types is not None:
            terms = tf.concat([terms, own.types * terms[:, :1], own.types * terms[:, -1:]], 1)
        return [self._sums(rows, own.row, column(own.items), column(terms))]

    def _of_history(self) -> tf.Tensor:
        """[B, ?]: its length in events and in distinct items, and the type of its last event."""
        events = tf.cast(tf.minimum(self.history.stop - self.history.start, OWN_EVENTS), tf.float32)
        parts = [tf.math.log(1 + tf.stack([events, self.history.distinct_counts()], 1))]
        if (near := self.near).types is not None:
            last = near.types * tf.cast(near.age == 0, tf.float32)[:, None]
            parts.append(tf.math.unsorted_segment_sum(last, near.row, self.queries))
        return tf.concat(parts, 1)

    def _latest(self, length: int) -> Latest:
        """With items as rows of the tables, and types one-hot."""
        latest, count = self.history.latest(length), self.shape.event_types
        types = tf.one_hot(tf.minimum(latest.types, count - 1), count) if count else None
        return latest._replace(items=self._rows(latest.items), types=types)

    def _with_seed(self, latest: Latest, seed_item: tf.Tensor | None) -> Latest:
        """The item on screen counts as the newest event."""
        if seed_item is None:
            return latest
        seeds = self._rows(seed_item)
        age = latest.age + tf.gather(tf.cast(seeds > 0, tf.int32), latest.row)
        types = None if latest.types is None else tf.pad(latest.types, [[0, self.queries], [0, 0]])
        items, row = (
            tf.concat([latest.items, seeds], 0),
            tf.concat([latest.row, tf.range(self.queries)], 0),
        )
        return Latest(items, types, row, tf.pad(age, [[0, self.queries]]))

    def _rows(self, identities: tf.Tensor) -> tf.Tensor:
        return tf.where(identities < self.tables.born.shape[0] - 1, identities + 1, 0)


def _decayed(decays: tuple[float, ...], events: int) -> np.ndarray:
    """[age, decays]. Tiny weights are 0, as denormal numbers are slow."""
    weights = np.array(decays) ** np.arange(events)[:, None]
    return np.where(weights > 1e-9, weights, 0).astype(np.float32)
