"""The rules that every list obeys."""

from typing import NamedTuple

import numpy as np
import tensorflow as tf

from trainer.ops.ranges import column
from trainer.ranking.joins import is_first

NOBODY = -1
NO_SCORE = -1e9  # Finite, since TF Serving would write an infinity as invalid JSON.


class Found(NamedTuple):
    """Items, as rows of a `Listing`, and their scores. A list is best first, then padding."""

    items: tf.Tensor
    scores: tf.Tensor


class Constraints(NamedTuple):
    """What each row of a batch asks of its list."""

    k: tf.Tensor  # [B]
    excluded: tf.Tensor  # [B, ?] items

    def take(self, rows: tf.Tensor) -> "Constraints":
        return self._replace(k=tf.gather(self.k, rows), excluded=tf.gather(self.excluded, rows))


CONSTRAINTS = Constraints(tf.TensorSpec([None], tf.int32), tf.TensorSpec([None, None], tf.int32))


def new_to_the_row(found: Found, constraints: Constraints) -> tf.Tensor:
    """An item comes once, and not at all if it is excluded."""
    is_new = is_first(tf.concat([constraints.excluded, found.items], 1))
    return tf.slice(is_new, [0, tf.shape(constraints.excluded)[1]], [-1, -1])


RULES = (new_to_the_row,)
"""Each marks the items [B, n] that may stay, of those that the rules before it left."""


def allowed(found: Found, constraints: Constraints) -> tf.Tensor:
    """[B, n]: the items, with NOBODY in place of those that break a rule."""
    for rule in RULES:
        found = found._replace(items=tf.where(rule(found, constraints), found.items, NOBODY))
    return found.items


def first_k(found: Found, constraints: Constraints) -> tuple[Found, tf.Tensor]:
    """[B, max k]: the first k allowed items of lists that are in order. Also the short rows."""
    k, count = constraints.k, tf.shape(found.items)[1]
    is_allowed = tf.cast(allowed(found, constraints) != NOBODY, tf.int32)
    turns = tf.range(tf.reduce_max(k))
    turns = tf.where(turns < column(k), turns, count)  # No row has a turn that high.
    nth = tf.raw_ops.UpperBound(sorted_inputs=tf.cumsum(is_allowed, 1), values=turns)
    items, scores = (
        tf.gather(tf.pad(part, [[0, 0], [0, 1]], constant_values=padding), nth, batch_dims=1)
        for part, padding in zip(found, (NOBODY, NO_SCORE), strict=True)
    )
    return Found(items, scores), tf.where(tf.reduce_sum(is_allowed, 1) < k)


def followed(leading: Found, rest: Found) -> Found:
    """Each row's two lists as one. The `rest`'s scores are lowered to stay below the others."""
    lowest = tf.reduce_min(tf.where(leading.items == NOBODY, np.inf, leading.scores), 1, True)
    shift = tf.minimum(lowest - tf.reduce_max(rest.scores, 1, True) - 1, 0)
    return Found(
        tf.concat([leading.items, rest.items], 1),
        tf.concat([leading.scores, rest.scores + shift], 1),
    )
