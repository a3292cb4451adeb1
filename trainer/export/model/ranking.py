"""Orders a request's items: by the index alone, or by the second stage and then by the index."""

from dataclasses import dataclass
from functools import partial

import numpy as np
import tensorflow as tf

from trainer.export.graph import NO_SCORE, NOBODY, Found, map_chunks, step
from trainer.export.index.exact import ExactIndex, similar_queries
from trainer.export.index.tuning import EXACTLY, Ladders
from trainer.export.model.listing import Listing
from trainer.export.model.retriever import Retriever
from trainer.model.frozen import Query
from trainer.model.variables import take
from trainer.ops.ranges import column
from trainer.rescoring.frozen import Rescorer

CHUNK = 16
"""Rows that are rescored together, whose signals stay in a core's cache."""


@dataclass(frozen=True)
class Behaviour:
    k: int
    exclude_seen: bool
    ladders: Ladders


class Ranker(tf.Module):
    def __init__(
        self,
        retriever: Retriever,
        listing: Listing,
        behaviour: Behaviour,
        rescorer: Rescorer | None = None,
        labelled: Found | None = None,
    ) -> None:
        """`labelled` holds each row's similar items. Without it, they are by the item tower."""
        super().__init__()
        self.retriever, self.listing, self.rescorer = retriever, listing, rescorer
        self.behaviour = behaviour
        self.labelled = labelled and [tf.Variable(part, trainable=False) for part in labelled]

    def recommend(
        self, query: Query, k: tf.Tensor, excluded: tf.Tensor, require: tf.Tensor
    ) -> Found:
        """[B, max k]. The second stage always gets the same pool, so k only cuts the list."""
        retriever, ladder = self.retriever, self.behaviour.ladders.recommend
        wanted = retriever.wanted(query.vector, excluded, require)
        first = retriever.search(query.vector, ladder[0], fixed=True)
        items = retriever.meeting(first.items, wanted.conditions)
        if self.rescorer is None:
            return retriever.top(Found(items, first.scores), k, wanted, ladder)

        joiners = retriever.meeting(step(self._joiners)(query), wanted.conditions)
        first, size = Found(items, first.scores), min(self.rescorer.pool, retriever.vectors.size)
        pool = retriever.top(first, tf.fill(tf.shape(k), size), wanted, ladder).items
        width, rescore = tf.reduce_max(k), step(self._rescore)

        def chunk(rows: tf.Tensor) -> Found:
            return rescore(rows, query, [pool, joiners], k, excluded, width)

        best = map_chunks(chunk, tf.size(k), CHUNK)

        def continued() -> Found:
            rest = retriever.top(first, k, wanted, ladder)
            return retriever.first_k(_followed(best, rest), k, excluded)[0]

        return tf.cond(width > size, continued, lambda: best)

    def similar(self, seeds: tf.Tensor) -> Found:
        """[B, k], for the rows `seeds` [B, 1]. A short labelled list is filled from the tower."""
        retriever, ladder = self.retriever, self.behaviour.ladders.similar
        rows, known = tf.maximum(tf.squeeze(seeds, 1), 0), seeds != NOBODY
        queries = similar_queries(retriever.vectors.of(rows), known)
        k, wanted = tf.fill(tf.shape(rows), self.behaviour.k), retriever.wanted(queries, seeds)
        if ladder[0].depth == EXACTLY:
            first = ExactIndex(retriever.vectors).search(queries, ladder[0].count)
        else:
            first = retriever.search(queries, ladder[0])
        found = retriever.top(first, k, wanted, ladder)
        if self.labelled:
            items, scores = (take(part, rows) for part in self.labelled)
            listed, _ = retriever.first_k(Found(tf.where(known, items, NOBODY), scores), k, seeds)
            found, _ = retriever.first_k(_followed(listed, found), k, seeds)
        return found

    def _joiners(self, query: Query) -> tf.Tensor:
        assert self.rescorer is not None
        return self.listing.rows(self.rescorer.read(query).joiners())

    def _rescore(
        self,
        rows: tf.Tensor,
        query: Query,
        candidates: list[tf.Tensor],
        k: tf.Tensor,
        excluded: tf.Tensor,
        width: tf.Tensor,
    ) -> Found:
        """For these rows of the batch: the best k of the candidates that are allowed."""
        assert self.rescorer is not None
        retriever, listing, own = self.retriever, self.listing, partial(tf.gather, indices=rows)

        def vectors_of(identities: tf.Tensor) -> tf.Tensor:
            return retriever.vectors.of(listing.rows(identities))

        vector, history, seed_item = query
        history = history._replace(start=own(history.start), stop=own(history.stop))
        query = Query(own(vector), history, None if seed_item is None else own(seed_item))
        items, k = tf.concat(list(map(own, candidates)), 1), own(k)
        signals = self.rescorer.read(query)
        scores = self.rescorer.scores(query, signals, listing.identities(items), vectors_of)
        scores = tf.where(retriever.allowed(items, own(excluded)), scores, NO_SCORE)
        count = tf.minimum(width, tf.shape(items)[1])
        top = tf.math.top_k(scores, count)
        is_kept = (top.values > NO_SCORE) & (tf.range(count) < column(k))
        items = tf.gather(items, top.indices, batch_dims=1)
        return Found(tf.where(is_kept, items, NOBODY), tf.where(is_kept, top.values, NO_SCORE))


def _followed(leading: Found, rest: Found) -> Found:
    """Each row's two lists as one. The `rest`'s scores are lowered to stay below the others."""
    lowest = tf.reduce_min(tf.where(leading.items == NOBODY, np.inf, leading.scores), 1, True)
    shift = tf.minimum(lowest - tf.reduce_max(rest.scores, 1, True) - 1, 0)
    return Found(
        tf.concat([leading.items, rest.items], 1),
        tf.concat([leading.scores, rest.scores + shift], 1),
    )
