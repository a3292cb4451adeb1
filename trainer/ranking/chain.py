"""Turns a pool into a list: sources of candidates, scorer, rules, top k.

Its callers differ only in where the pool comes from. No op is a branch or a loop.
"""

from collections.abc import Callable
from typing import NamedTuple

import tensorflow as tf

from trainer.model.query import Query
from trainer.ops.ranges import column
from trainer.ranking.context import SOURCES, Context, Listing
from trainer.ranking.rules import NO_SCORE, NOBODY, Constraints, Found, allowed
from trainer.ranking.scorer import SecondStage
from trainer.ranking.signals import signals_of


class Pool(NamedTuple):
    """What the first stage found for a batch of queries."""

    listing: Listing
    items: tf.Tensor  # [B, ?]: the towers' best that qualify
    qualifying: Callable[[tf.Tensor], tf.Tensor]
    """Takes other items [B, ?], and puts NOBODY in place of those that the search would skip."""


def rank(
    stage: SecondStage, query: Query, pool: Pool, constraints: Constraints, width: tf.Tensor
) -> Found:
    """[B, up to `width`]: each query's best k."""
    context = stage.context(query, pool.listing)
    items = candidates(context, pool)
    scores = stage.scorer(signals_of(context, items, stage.scorer.names))
    items = allowed(Found(items, scores), constraints)
    return top_k(Found(items, scores), constraints.k, width)


def candidates(context: Context, pool: Pool) -> tf.Tensor:
    """[B, C]: the pool, and then what the other sources add. An item may come several times."""
    others = tf.concat([source(context) for source in SOURCES], 1) - 1
    return tf.concat([pool.items, pool.qualifying(pool.listing.rows(others))], 1)


def top_k(found: Found, k: tf.Tensor, width: tf.Tensor) -> Found:
    """Each row's best k items, [B, width] where there are so many candidates."""
    scores = tf.where(found.items != NOBODY, found.scores, NO_SCORE)
    count = tf.minimum(width, tf.shape(scores)[1])
    top = tf.math.top_k(scores, count)
    is_kept = (top.values > NO_SCORE) & (tf.range(count) < column(k))
    items = tf.gather(found.items, top.indices, batch_dims=1)
    return Found(tf.where(is_kept, items, NOBODY), tf.where(is_kept, top.values, NO_SCORE))
