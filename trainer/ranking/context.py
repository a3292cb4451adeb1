"""What the second stage reads of a batch of queries, and the candidates that this suggests."""

from typing import NamedTuple, Self

import numpy as np
import tensorflow as tf

from trainer.inputs.history import Latest
from trainer.model.query import Query
from trainer.ops.variables import take
from trainer.ranking.joins import heaviest
from trainer.ranking.rules import NOBODY
from trainer.ranking.tables import Tables
from transforms.arrays import stable_order

# How many of the latest events each kind of signal reads, and what an event weighs against the one
# after it in each of its sums.
LIKENESS_EVENTS = 16
NEAR_EVENTS, NEAR_DECAYS = 64, (0.99, 0.85, 0.3)
OWN_EVENTS, OWN_DECAYS = 2000, (1.0, 0.998, 0.99, 0.95, 0.7)

OWN_CANDIDATES = 200
NEAR_CANDIDATES = (24, 12, 6, 6)  # neighbours of the last event, of the one before...


class LogTraits(NamedTuple):
    """What decides which signals a model has."""

    repeats: bool
    event_types: int


class Listing(NamedTuple):
    """The items' vectors in the order of a search, whose rows the chain takes and returns."""

    vectors: tf.Tensor  # [N, d + 1]
    identity_by_row: tf.Tensor  # Both tables start with an entry for NOBODY.
    row_by_identity: tf.Tensor

    @classmethod
    def of(cls, vectors: tf.Tensor, order: np.ndarray) -> Self:
        """Row r of `vectors` belongs to the identity `order[r]`."""
        tables = (np.append(NOBODY, t).astype(np.int32) for t in (order, stable_order(order)))
        return cls(vectors, *(tf.Variable(table, trainable=False) for table in tables))

    def rows(self, identities: tf.Tensor) -> tf.Tensor:
        return take(self.row_by_identity, identities + 1)

    def identities(self, rows: tf.Tensor) -> tf.Tensor:
        return take(self.identity_by_row, rows + 1)

    def vectors_of(self, rows: tf.Tensor) -> tf.Tensor:
        """That of NOBODY means nothing."""
        return take(self.vectors, tf.maximum(rows, 0))


class Context:
    """Its items are entries of the `Tables`, so 0 is padding."""

    def __init__(self, query: Query, listing: Listing, tables: Tables, log: LogTraits) -> None:
        self.vector, self.history = query.vector, query.history
        self.listing, self.log = listing, log
        self.tables = Tables(*map(tf.convert_to_tensor, tables))
        self.queries = tf.size(query.history.stop)
        self.near = near = self._with_seed(self.events(NEAR_EVENTS), query.seed_item)
        self.own = self.events(OWN_EVENTS) if log.repeats else None
        cells, size = tf.stack([near.row, near.age], 1), [self.queries, NEAR_EVENTS + 1]
        self.latest = tf.scatter_nd(cells, near.items, size)[:, :LIKENESS_EVENTS]  # newest first

    def events(self, length: int) -> Latest:
        """Each query's latest, with their types one-hot."""
        latest, count = self.history.latest(length), self.log.event_types
        types = tf.one_hot(tf.minimum(latest.types, count - 1), count) if count else None
        return latest._replace(items=self.entries(latest.items), types=types)

    def entries(self, identities: tf.Tensor) -> tf.Tensor:
        return tf.where(identities < self.tables.born.shape[0] - 1, identities + 1, 0)

    def _with_seed(self, latest: Latest, seed_item: tf.Tensor | None) -> Latest:
        """The item on screen counts as the newest event."""
        if seed_item is None:
            return latest
        seeds = self.entries(seed_item)
        age = latest.age + tf.gather(tf.cast(seeds > 0, tf.int32), latest.row)
        types = None if latest.types is None else tf.pad(latest.types, [[0, self.queries], [0, 0]])
        items = tf.concat([latest.items, seeds], 0)
        row = tf.concat([latest.row, tf.range(self.queries)], 0)
        return Latest(items, types, row, tf.pad(age, [[0, self.queries]]))


def decayed(decays: tuple[float, ...], events: int) -> np.ndarray:
    """[age, decays]. Tiny weights are 0, as denormal numbers are slow."""
    weights = np.array(decays) ** np.arange(events)[:, None]
    return np.where(weights > 1e-9, weights, 0).astype(np.float32)


def neighbours_of_the_latest(context: Context) -> tf.Tensor:
    neighbours = tf.gather(context.tables.neighbours, context.latest[:, : len(NEAR_CANDIDATES)])
    places = [
        age * neighbours.shape[2] + place
        for age, count in enumerate(NEAR_CANDIDATES)
        for place in range(count)
    ]
    return tf.gather(tf.reshape(neighbours, [context.queries, -1]), places, axis=1)


def newest_items(context: Context) -> tf.Tensor:
    return tf.tile(tf.expand_dims(context.tables.newest, 0), [context.queries, 1])


def own_items(context: Context) -> tf.Tensor:
    if (own := context.own) is None:
        return tf.zeros([context.queries, 0], tf.int32)
    weights = tf.gather(decayed(OWN_DECAYS, OWN_EVENTS)[:, 1], own.age)
    return heaviest(context.queries, own.row, own.items, weights, OWN_CANDIDATES)


SOURCES = (neighbours_of_the_latest, newest_items, own_items)
"""Each gives [B, ?] entries: likely items that an inner product may miss."""
