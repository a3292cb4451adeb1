"""One item's score for a query, and what each group of signals does to it."""

import numpy as np
import tensorflow as tf

from trainer.export.graph import NO_SCORE, NOBODY
from trainer.export.model.checks import Tensors
from trainer.export.model.ranking import Ranker
from trainer.model.frozen import Query


def explained(ranker: Ranker, query: Query, rows: tf.Tensor) -> Tensors:
    """`score` [B], and `signals` with their `effects` [B, G], for the index's `rows` [B, 1].

    An effect is how far the score would fall if those signals had their usual values. Without a
    second stage, the score is the sum of two effects. An unknown item has no score and no effects.
    """

    def vectors_of(identities: tf.Tensor) -> tf.Tensor:
        return ranker.retriever.vectors.of(tf.maximum(ranker.listing.rows(identities), 0))

    candidates = ranker.listing.identities(rows)
    if ranker.rescorer is None:
        terms = query.vector * vectors_of(candidates)[:, 0]
        names, score = ["taste", "forecast"], tf.reduce_sum(terms, 1)
        effects = tf.stack([score - terms[:, -1], terms[:, -1]], 1)
    else:
        shape, scorer = ranker.rescorer.parts()
        groups = {name: size for name, size in shape.groups().items() if size}
        # Row 0 changes nothing, and each other row makes one group usual.
        is_usual = np.repeat(np.eye(1 + len(groups), dtype=bool)[:, 1:], [*groups.values()], 1)
        signals = ranker.rescorer.read(query)(query.vector, candidates, vectors_of)
        scores = scorer(tf.where(is_usual, scorer.mean, signals))
        names, score, effects = list(groups), scores[:, 0], scores[:, :1] - scores[:, 1:]
    known = rows != NOBODY
    return {
        "score": tf.where(known[:, 0], score, NO_SCORE),
        "signals": tf.tile([names], [tf.size(rows), 1]),
        "effects": tf.where(known, effects, 0.0),
    }
