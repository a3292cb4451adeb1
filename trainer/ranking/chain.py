"""Turns a pool into a list: sources of candidates, scorer, rules, top k.

Its callers differ only in where the pool comes from. No op is a branch or a loop.
"""

from collections.abc import Callable
from typing import NamedTuple

import tensorflow as tf

from trainer.model.query import Query
from trainer.ranking.context import SOURCES, Context, Listing
from trainer.ranking.rules import Constraints, Found, top_k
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
    return top_k(Found(items, scores), constraints, width)


def candidates(context: Context, pool: Pool) -> tf.Tensor:
    """[B, C]: the pool, and then what the other sources add. An item may come several times."""
    others = tf.concat([source(context) for source in SOURCES], 1) - 1
    return tf.concat([pool.items, pool.qualifying(pool.listing.rows(others))], 1)
