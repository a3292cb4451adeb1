"""What the scorer sees of a query and its candidates. A signal is [B, C, its width]."""

from collections.abc import Callable, Iterable
from typing import NamedTuple

import numpy as np
import tensorflow as tf

from trainer.ops.ranges import column, row_ids
from trainer.ranking.context import (
    NEAR_DECAYS,
    NEAR_EVENTS,
    OWN_DECAYS,
    OWN_EVENTS,
    Context,
    LogTraits,
    decayed,
)
from trainer.ranking.joins import matched_sums
from trainer.ranking.tables import ITEM_SIGNALS, KINDS

PAST_ITEMS, PAST_NEIGHBOURS = 300, 24  # distinct items, and so many neighbours of each
KIND_EVENTS, KIND_DECAYS = 300, (0.998, 0.8)
NEAR_SCALE = 30  # makes a typical weight large enough for a logarithm to bend it


class Candidates(NamedTuple):
    """What several signals read."""

    entries: tf.Tensor  # [B, C]
    vectors: tf.Tensor  # [B, C, d + 1]
    cosines: tf.Tensor  # [B, 1 + L, C]: with the query, and with each of its latest items
    columns: tf.Tensor  # [B, C, ?]: their part of `Tables.signals`


Compute = Callable[[Context, Candidates], tf.Tensor]


class Signal(NamedTuple):
    width: Callable[[LogTraits], int]  # 0 for a log that has no such signal
    compute: Compute


SIGNALS: dict[str, Signal] = {}
"""By the name that a checkpoint and `explain` give. The first two are the first stage's score."""


def signals_of(context: Context, items: tf.Tensor, names: Iterable[str]) -> tf.Tensor:
    """[B, C, S] for the listing's rows `items` [B, C]. Those of NOBODY mean nothing."""
    listing, query = context.listing, context.vector
    entries, vectors = context.entries(listing.identities(items)), listing.vectors_of(items)
    is_real = tf.expand_dims(tf.cast(context.latest > 0, tf.float32), 2)
    latest = listing.vectors_of(listing.rows(context.latest - 1)) * is_real
    width = tf.shape(query)[1]
    without_trend = tf.one_hot(width - 1, width, 0.0, 1.0)
    sides = tf.concat([column(query), latest], 1) * without_trend
    cosines = tf.matmul(sides, vectors, transpose_b=True)
    candidates = Candidates(entries, vectors, cosines, tf.gather(context.tables.signals, entries))
    return tf.concat([SIGNALS[name].compute(context, candidates) for name in names], 2)


def signal(name: str, width: Callable[[LogTraits], int]) -> Callable[[Compute], None]:
    def register(compute: Compute) -> None:
        SIGNALS[name] = Signal(width, compute)

    return register


@signal("taste", lambda _: 1)
def _taste(_: Context, items: Candidates) -> tf.Tensor:
    return items.cosines[:, 0, :, None]


@signal("forecast", lambda _: 1)
def _forecast(context: Context, items: Candidates) -> tf.Tensor:
    return items.vectors[:, :, -1:] * context.vector[:, None, -1:]


def _of_the_item(name: str) -> Signal:
    widths = [width for width, _ in ITEM_SIGNALS.values()]
    place = list(ITEM_SIGNALS).index(name)
    start, width = sum(widths[:place]), widths[place]
    return Signal(lambda _: width, lambda _, items: items.columns[:, :, start : start + width])


SIGNALS |= {name: _of_the_item(name) for name in ITEM_SIGNALS}


@signal("release gap", lambda _: 2)
def _release_gap(context: Context, items: Candidates) -> tf.Tensor:
    """How much newer a candidate is than the last item, and than the newest of the latest.

    A request has no clock, but a reader's last articles tell the time.
    """
    latest = tf.gather(context.tables.born, context.latest)
    newest = tf.reduce_max(tf.where(tf.math.is_nan(latest), -np.inf, latest), 1)
    marks = tf.stack([latest[:, 0], newest], 1)
    gaps = tf.expand_dims(tf.gather(context.tables.born, items.entries), 2) - column(marks)
    gaps = tf.where(tf.math.is_finite(gaps), gaps, 0.0)
    return tf.sign(gaps) * tf.math.log(1 + tf.abs(gaps))


@signal("likeness", lambda _: 4)
def _likeness(_: Context, items: Candidates) -> tf.Tensor:
    """Of the cosines with the latest items: the last, two maxima, and a soft count."""
    each = items.cosines[:, 1:]
    close = tf.math.log(1 + 10 * tf.reduce_sum(tf.square(tf.square(tf.nn.relu(each))), 1))
    return tf.stack([each[:, 0], tf.reduce_max(each[:, :4], 1), tf.reduce_max(each, 1), close], 2)


@signal("neighbours", lambda log: 2 * len(NEAR_DECAYS) + log.event_types + 2 * (not log.repeats))
def _neighbours(context: Context, items: Candidates) -> tf.Tensor:
    """How often a candidate came around the latest items, and after them."""
    near, tables = context.near, context.tables
    weights = tf.cast(tf.gather(tables.weights, near.items), tf.float32)  # [n, K, 2]
    decays = tf.gather(NEAR_SCALE * decayed(NEAR_DECAYS, NEAR_EVENTS + 1), near.age)
    factors, channels = [decays, decays], [0] * len(NEAR_DECAYS) + [1] * len(NEAR_DECAYS)
    if near.types is not None:
        factors.append(near.types * decays[:, -1:])
        channels += [1] * context.log.event_types
    picked = tf.matmul(tf.reshape(weights, [-1, 2]), np.eye(2, dtype=np.float32)[:, channels])
    terms = tf.reshape(picked, [-1, weights.shape[1], len(channels)])
    terms *= column(tf.concat(factors, 1))
    neighbours = tf.gather(tables.neighbours, near.items)
    recent = _counted(context, items.entries, near.row, neighbours, terms)
    if context.log.repeats:  # Then the user's own items say more of the longer past.
        return recent

    splits, past = context.history.distinct(PAST_ITEMS)
    past = context.entries(past)
    neighbours, weights = (
        tf.gather(table, past)[:, :PAST_NEIGHBOURS] for table in (tables.neighbours, tables.weights)
    )
    around = NEAR_SCALE / 3 * tf.cast(weights[:, :, :1], tf.float32)
    terms = tf.concat([around, tf.square(around)], 2)
    older = _counted(context, items.entries, row_ids(splits), neighbours, terms)
    return tf.concat([recent, older], 2)


@signal("kind", lambda _: KINDS * len(KIND_DECAYS))
def _kind(context: Context, items: Candidates) -> tf.Tensor:
    """How often the user had items of each of a candidate's kinds."""
    past = context.events(KIND_EVENTS)
    had, wanted = (tf.gather(context.tables.kinds, each) for each in (past.items, items.entries))
    decays = tf.gather(decayed(KIND_DECAYS, KIND_EVENTS), past.age)
    terms = column(decays) * tf.expand_dims(tf.cast(had > 0, tf.float32), 2)
    counts = _counted(context, tf.reshape(wanted, [context.queries, -1]), past.row, had, terms)
    return tf.reshape(counts, [context.queries, -1, KINDS * len(KIND_DECAYS)])


@signal("own", lambda log: (len(OWN_DECAYS) + 2 * log.event_types) * log.repeats)
def _own(context: Context, items: Candidates) -> tf.Tensor:
    """How often the user had the candidate itself, where repeats count."""
    own = context.own
    assert own is not None
    terms = tf.gather(3 * decayed(OWN_DECAYS, OWN_EVENTS), own.age)
    if own.types is not None:
        terms = tf.concat([terms, own.types * terms[:, :1], own.types * terms[:, -1:]], 1)
    return _counted(context, items.entries, own.row, column(own.items), column(terms))


@signal("history", lambda log: 2 + log.event_types)
def _history(context: Context, items: Candidates) -> tf.Tensor:
    """Its length in events and in distinct items, and the type of its last event."""
    history, near = context.history, context.near
    events = tf.cast(tf.minimum(history.stop - history.start, OWN_EVENTS), tf.float32)
    parts = [tf.math.log(1 + tf.stack([events, history.distinct_counts()], 1))]
    if near.types is not None:
        last = near.types * tf.cast(near.age == 0, tf.float32)[:, None]
        parts.append(tf.math.unsorted_segment_sum(last, near.row, context.queries))
    return tf.tile(column(tf.concat(parts, 1)), [1, tf.shape(items.entries)[1], 1])


def _counted(
    context: Context, wanted: tf.Tensor, row: tf.Tensor, keys: tf.Tensor, terms: tf.Tensor
) -> tf.Tensor:
    """The logarithm of one plus `matched_sums`."""
    return tf.math.log(1 + matched_sums(wanted, row, keys, terms, context.tables.born.shape[0]))
