"""What the scorer sees of a query and a candidate: one definition for fitting and for serving.

Items are rows of the `Tables` here, so 0 is padding. No op is a branch or a loop.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import tensorflow as tf

from trainer.inputs.history import History
from trainer.ops.ranges import pairs, unpaired
from trainer.rescoring.tables import ITEM_SIGNALS, Tables

LATEST = 32  # events whose neighbours and likeness count
OWN_EVENTS = 2000  # events among which a user's own counts are taken
NEAR_DECAYS = (1.0, 0.85, 0.3)  # An event weighs this much of the one after it.
OWN_DECAYS = (1.0, 0.998, 0.99, 0.95, 0.7)
OWN_JOINERS = 200
NEAR_JOINERS = (32, 16, 8, 8)  # neighbours of the last event, of the one before...
MOST_TYPES = 6  # event types that get signals of their own; later ones share the last

Vectors = Callable[[tf.Tensor], tf.Tensor]
"""From identities [...] to the items' served vectors [..., d + 1]."""


class Shape(NamedTuple):
    """Which signals a model has."""

    repeats: bool
    event_types: int

    def groups(self) -> dict[str, int]:
        """How many signals each group has, in order."""
        near, types = 2 * len(NEAR_DECAYS), self.event_types
        sizes = {"taste": 1, "forecast": 1, **ITEM_SIGNALS, "release gap": 2, "likeness": 4}
        sizes |= {"neighbours": near + types, "own": (len(OWN_DECAYS) + 2 * types) * self.repeats}
        return sizes | {"history length": 1, "last event": types}


class Signals:
    """For a batch of queries."""

    def __init__(
        self, tables: Tables, shape: Shape, history: History, seed_item: tf.Tensor | None
    ) -> None:
        self.tables, self.shape, self.history = tables, shape, history
        self.queries = tf.size(history.stop)
        latest = history.latest(LATEST)
        cells, size = tf.stack([latest.row, latest.age], 1), [self.queries, LATEST]
        self.latest = tf.scatter_nd(cells, self.rows(latest.items), size)  # [B, L], newest first
        self.types = None
        if shape.event_types:
            self.types = tf.scatter_nd(
                cells, self._one_hot(latest.types), [*size, shape.event_types]
            )
        if seed_item is not None:  # It counts as the newest event.
            seed = self.rows(seed_item)[:, None]
            self.latest = tf.where(seed > 0, tf.concat([seed, self.latest[:, :-1]], 1), self.latest)
        self.neighbours = tf.gather(tables.neighbours, self.latest)  # [B, L, K]
        self.own = history.latest(OWN_EVENTS) if shape.repeats else None

    def rows(self, identities: tf.Tensor) -> tf.Tensor:
        return tf.where(identities < self.tables.born.shape[0] - 1, identities + 1, 0)

    def joiners(self) -> tf.Tensor:
        """[B, ?] identities, padded with -1: likely items that an inner product may miss."""
        parts = [self.neighbours[:, age, :count] for age, count in enumerate(NEAR_JOINERS)]
        parts.append(tf.tile(self.tables.newest[None], [self.queries, 1]))
        if self.own is not None:
            parts.append(self._most_frequent())
        return tf.concat(parts, 1) - 1

    def __call__(self, query: tf.Tensor, candidates: tf.Tensor, vectors_of: Vectors) -> tf.Tensor:
        """[B, C, signals] for `query` [B, d + 1] and the identities `candidates` [B, C]."""
        rows, vectors = self.rows(candidates), vectors_of(tf.maximum(candidates, 0))
        length = tf.math.log1p(
            tf.cast(tf.minimum(self.history.stop - self.history.start, OWN_EVENTS), tf.float32)
        )
        of_query = [length[:, None], *([] if self.types is None else [self.types[:, 0]])]
        taste, likeness = self._cosines(query, vectors, vectors_of)
        parts = [
            taste,
            vectors[:, :, -1:] * query[:, None, -1:],
            tf.gather(self.tables.signals, rows),
            self._release_gaps(rows),
            likeness,
            *self._counts(rows),
            tf.tile(tf.concat(of_query, 1)[:, None], [1, tf.shape(rows)[1], 1]),
        ]
        signals = tf.concat(parts, 2)
        return tf.ensure_shape(signals, [None, None, sum(self.shape.groups().values())])

    def _cosines(
        self, query: tf.Tensor, vectors: tf.Tensor, vectors_of: Vectors
    ) -> tuple[tf.Tensor, tf.Tensor]:
        """With the query; and with the latest items: the last, two maxima, and a soft count."""
        latest = (
            vectors_of(tf.maximum(self.latest - 1, 0))
            * tf.cast(self.latest > 0, tf.float32)[:, :, None]
        )
        without_trend = np.append(np.ones(query.shape[1] - 1, np.float32), np.float32(0))
        sides = tf.concat([query[:, None], latest], 1) * without_trend
        cosines = tf.matmul(sides, vectors, transpose_b=True)  # [B, 1 + L, C]
        each = cosines[:, 1:]
        close = tf.math.log1p(10 * tf.reduce_sum(tf.square(tf.square(tf.nn.relu(each))), 1))
        likeness = [cosines[:, 1], tf.reduce_max(cosines[:, 1:5], 1), tf.reduce_max(each, 1), close]
        return cosines[:, 0, :, None], tf.stack(likeness, 2)

    def _release_gaps(self, rows: tf.Tensor) -> tf.Tensor:
        """How much newer a candidate is than the last item, and than the newest of the latest.

        A request has no clock, but a reader's last articles tell the time.
        """
        latest = tf.gather(self.tables.born, self.latest)
        newest = tf.reduce_max(tf.where(tf.math.is_nan(latest), -np.inf, latest), 1)
        gaps = (
            tf.gather(self.tables.born, rows)[:, :, None]
            - tf.stack([latest[:, 0], newest], 1)[:, None]
        )
        gaps = tf.where(tf.math.is_finite(gaps), gaps, 0.0)
        return tf.sign(gaps) * tf.math.log1p(tf.abs(gaps))

    def _counts(self, rows: tf.Tensor) -> list[tf.Tensor]:
        """Sums over the latest items' neighbours, and over the user's own events."""
        query = tf.range(self.queries)
        keys = [
            pairs(tf.broadcast_to(query[:, None], tf.shape(rows)), rows),
            pairs(
                tf.broadcast_to(query[:, None, None], tf.shape(self.neighbours)), self.neighbours
            ),
        ]
        weights = tf.cast(tf.gather(self.tables.weights, self.latest), tf.float32)
        weights = tf.reshape(weights, [-1, LATEST, self.neighbours.shape[2], 2])
        decays = np.array(NEAR_DECAYS, "f") ** np.arange(LATEST, dtype=np.float32)[:, None]
        spread = np.einsum("ab,ld->labd", np.eye(2, dtype=np.float32), decays).reshape(
            LATEST, 2, -1
        )
        near = [tf.einsum("blka,lad->blkd", weights, 30 * np.where(spread > 1e-9, spread, 0))]
        if self.types is not None:
            near.append(30 * weights[..., 1:] * (self.types * decays[:, 2:])[:, :, None])
        terms = [tf.reshape(tf.concat(near, 3), [-1, self.shape.groups()["neighbours"]])]
        if self.own is not None:
            keys.append(pairs(self.own.row, self.rows(self.own.items)))
            terms.append(self._own_terms())
        keys = [tf.reshape(part, [-1]) for part in keys]
        cells = tf.size(rows)
        # The candidates come first, so that every other pair gets a number beyond theirs.
        numbers = tf.minimum(tf.unique(tf.concat(keys, 0)).idx, cells)
        of_candidates, *of_terms = tf.split(
            numbers, [tf.size(part) for part in keys], num=len(keys)
        )
        of_candidates = tf.reshape(of_candidates, tf.shape(rows))
        sums = (
            tf.math.unsorted_segment_sum(t, n, cells + 1)
            for t, n in zip(terms, of_terms, strict=True)
        )
        return [tf.math.log1p(tf.gather(each, of_candidates)) for each in sums]

    def _own_terms(self) -> tf.Tensor:
        assert self.own is not None
        decayed = np.array(OWN_DECAYS, "f") ** np.arange(OWN_EVENTS, dtype=np.float32)[:, None]
        terms = tf.gather(np.where(decayed > 1e-9, 3 * decayed, 0), self.own.age)
        if self.types is None:
            return terms
        types = self._one_hot(self.own.types)
        return tf.concat([terms, types * terms[:, :1], types * terms[:, -1:]], 1)

    def _most_frequent(self) -> tf.Tensor:
        """[B, OWN_JOINERS]: each user's own items by decayed count."""
        assert self.own is not None
        distinct, which = tf.unique(pairs(self.own.row, self.rows(self.own.items)))
        query, items = unpaired(distinct)
        counts = tf.math.unsorted_segment_sum(
            0.998 ** tf.cast(self.own.age, tf.float32), which, tf.size(items)
        )
        column = tf.range(tf.size(query)) - tf.gather(
            tf.searchsorted(query, tf.range(self.queries)), query
        )
        cells = tf.stack([query, column], 1)
        size = [self.queries, tf.maximum(tf.reduce_max(column) + 1, OWN_JOINERS)]
        top = tf.math.top_k(tf.scatter_nd(cells, counts, size), OWN_JOINERS, sorted=False).indices
        return tf.gather(tf.scatter_nd(cells, items, size), top, batch_dims=1)

    def _one_hot(self, types: tf.Tensor) -> tf.Tensor:
        count = self.shape.event_types
        return tf.one_hot(tf.minimum(types, count - 1), count)


def is_first(candidates: tf.Tensor) -> tf.Tensor:
    """[B, C]: true where a row names an item for the first time, and false for padding."""
    shape = tf.shape(candidates)
    keys = pairs(tf.broadcast_to(tf.range(shape[0])[:, None], shape), candidates)
    which = tf.unique(tf.reshape(keys, [-1])).idx
    places = tf.range(tf.size(which))
    first = tf.gather(tf.math.unsorted_segment_min(places, which, tf.size(which)), which)
    return tf.reshape(first == places, shape) & (candidates >= 0)
