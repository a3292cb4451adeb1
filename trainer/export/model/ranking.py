"""Orders a request's items: the index finds the pool, and the ranking chain does the rest."""

import numpy as np
import pyarrow as pa
import tensorflow as tf

from trainer.export.filters.inverted import Conditions
from trainer.export.graph import map_chunks, step
from trainer.export.index.exact import similar_queries
from trainer.export.index.tuning import Ladders
from trainer.export.model.checks import Tensors
from trainer.export.model.retriever import Retriever, Wanted
from trainer.model.query import Query
from trainer.ops.variables import take
from trainer.ranking.chain import Pool, rank
from trainer.ranking.context import Listing
from trainer.ranking.rules import NO_SCORE, NOBODY, Constraints, Found, followed
from trainer.ranking.scorer import SecondStage
from trainer.ranking.signals import signals_of

CHUNK = 16
"""Rows that are rescored together, whose signals stay in a core's cache."""


class ServedRanker(tf.Module):
    def __init__(
        self,
        retriever: Retriever,
        ladders: Ladders,
        ids: pa.Array,
        stage: SecondStage | None = None,
        labelled: Found | None = None,
    ) -> None:
        """`ids` is by identity. `labelled` holds each row's similar items, from labels."""
        super().__init__()
        self.retriever, self.ladders, self.stage = retriever, ladders, stage
        self.listing = Listing.of(retriever.vectors.values, retriever.vectors.order)
        by_row = ids.take(retriever.vectors.order).to_numpy(zero_copy_only=False)
        self._ids = tf.Variable(np.append("", by_row), dtype=tf.string, trainable=False)
        self.labelled = labelled and [tf.Variable(part, trainable=False) for part in labelled]

    def ids(self, rows: tf.Tensor) -> tf.Tensor:
        return take(self._ids, rows + 1)

    def recommend(self, query: Query, constraints: Constraints, require: tf.Tensor) -> Found:
        """[B, max k]. The second stage always gets the same pool, so k only cuts the list."""
        retriever, ladder = self.retriever, self.ladders.recommend
        items, scores = retriever.search(query.vector, ladder[0], fixed=True)
        items, conditions = retriever.filtered(items, ladder[0].count, require)
        first, wanted = Found(items, scores), Wanted(query.vector, constraints, conditions)
        if self.stage is None:
            return retriever.top(first, wanted, ladder)

        size, k = min(self.stage.pool_size, retriever.vectors.size), constraints.k
        of_pool = wanted._replace(
            constraints=Constraints(tf.fill(tf.shape(k), size), constraints.excluded)
        )
        pool, width = retriever.top(first, of_pool, ladder).items, tf.reduce_max(k)
        ranked = step(self._ranked)
        best = map_chunks(lambda rows: ranked(rows, query, wanted, pool, width), tf.size(k), CHUNK)

        def continued() -> Found:
            rest = retriever.top(first, wanted, ladder)
            return retriever.first_k(followed(best, rest), constraints)[0]

        return tf.cond(width > size, continued, lambda: best)

    def similar(self, seeds: tf.Tensor, k: int) -> Found:
        """[B, k], for the rows `seeds` [B, 1]. A short labelled list is filled from the tower."""
        retriever, ladder = self.retriever, self.ladders.similar
        rows, known = tf.maximum(tf.squeeze(seeds, 1), 0), seeds != NOBODY
        queries = similar_queries(retriever.vectors.of(rows), known)
        constraints = Constraints(tf.fill(tf.shape(rows), k), seeds)
        first = retriever.search(queries, ladder[0])
        found = retriever.top(first, Wanted(queries, constraints, Conditions.none(seeds)), ladder)
        if self.labelled:
            items, scores = (take(part, rows) for part in self.labelled)
            listed, _ = retriever.first_k(
                Found(tf.where(known, items, NOBODY), scores), constraints
            )
            found, _ = retriever.first_k(followed(listed, found), constraints)
        return found

    def explain(self, query: Query, rows: tf.Tensor) -> Tensors:
        """`score` [B], and `signals` with their `effects` [B, G], for the items `rows` [B, 1].

        An effect is how far the score would fall if that signal had its usual value. Without a
        second stage, the score is the sum of two effects. An unknown item has neither.
        """
        if self.stage is None:
            terms = query.vector * self.listing.vectors_of(rows)[:, 0]
            names, score = ["taste", "forecast"], tf.reduce_sum(terms, 1)
            effects = tf.stack([score - terms[:, -1], terms[:, -1]], 1)
        else:
            scorer, names = self.stage.scorer, list(self.stage.scorer.names)
            # Row 0 changes nothing, and each other row makes one signal usual.
            is_usual = np.array(["", *names])[:, None] == scorer.owners
            signals = signals_of(self.stage.context(query, self.listing), rows, names)
            scores = scorer(tf.where(is_usual, scorer.mean, signals))
            score, effects = scores[:, 0], scores[:, :1] - scores[:, 1:]
        known = rows != NOBODY
        return {
            "score": tf.where(known[:, 0], score, NO_SCORE),
            "signals": tf.tile([names], [tf.size(rows), 1]),
            "effects": tf.where(known, effects, 0.0),
        }

    def _ranked(
        self, rows: tf.Tensor, query: Query, wanted: Wanted, pool: tf.Tensor, width: tf.Tensor
    ) -> Found:
        """The chain, for these rows of the batch."""
        retriever, own = self.retriever, wanted.take(rows)

        def qualifying(items: tf.Tensor) -> tf.Tensor:
            return retriever.attributes.meeting(retriever.on_offer(items), own.conditions)

        assert self.stage is not None
        found = Pool(self.listing, tf.gather(pool, rows), qualifying)
        return rank(self.stage, query.take(rows), found, own.constraints, width)
