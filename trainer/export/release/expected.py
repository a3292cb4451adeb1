"""The ranking chain on pools from an exact search. Tuning and the gate measure against it."""

from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import tensorflow as tf

from trainer.export.graph import CPU
from trainer.export.index.exact import Vectors
from trainer.export.index.recall import is_among
from trainer.model.query import Query
from trainer.ops.threads import blas_threads
from trainer.ranking.chain import Pool, candidates, rank
from trainer.ranking.context import Listing
from trainer.ranking.rules import NOBODY, Constraints, Found, first_k
from trainer.ranking.scorer import SecondStage
from transforms.version import Inputs

ROWS_AT_ONCE = 50


@dataclass(frozen=True)
class Expected:
    requests: list[Inputs]
    queries: np.ndarray  # [Q, D]
    ranked: Found  # [Q, ?]: the identities that each query's answer is chosen from
    ids: pa.Array  # by identity


def exact_lists(
    stage: SecondStage | None, vectors: Vectors, query: Query, best: Found, seen: np.ndarray, k: int
) -> tuple[Found, np.ndarray]:
    """Each query's candidates in their final order, and those of its first k that only the index
    can find. Both are identities, padded with -1. `best` are its best rows, `seen` or not."""
    listing = Listing.of(vectors.values, vectors.order)
    excluded = listing.rows(seen).numpy()
    pool = _unseen(vectors, query.vector.numpy(), best, excluded, stage.pool_size if stage else k)
    if stage is None:
        items = listing.identities(pool.items).numpy()
        return Found(items, pool.scores), items

    def on_offer(items: tf.Tensor) -> tf.Tensor:
        return tf.where(items < vectors.size, items, NOBODY)

    def ranked(rows: np.ndarray) -> list[tf.Tensor]:
        with tf.device(CPU):  # Which a new thread does not inherit.
            own, found = query.take(rows), Pool(listing, pool.items[rows], on_offer)
            every = candidates(stage.context(own, listing), found)
            constraints = Constraints(np.full(len(rows), every.shape[1], np.int32), excluded[rows])
            items, scores = rank(stage, own, found, constraints, every.shape[1])
            return [listing.identities(items), scores, listing.identities(every)]

    chunks = np.array_split(np.arange(len(seen)), -(-len(seen) // ROWS_AT_ONCE))
    with blas_threads() as (threads, _):
        items, scores, every = map(np.concatenate, zip(*threads.map(ranked, chunks), strict=True))
    needs_no_index = is_among(items[:, :k], every[:, stage.pool_size :])
    return Found(items, scores), np.where(needs_no_index, -1, items[:, :k])


def _unseen(
    vectors: Vectors, queries: np.ndarray, best: Found, seen: np.ndarray, count: int
) -> Found:
    """[Q, count]. Only a query whose `best` are too few is searched again."""
    k = np.full(len(queries), count, np.int32)
    found, short = first_k(best, Constraints(k, seen))
    items, scores, short = np.array(found.items), np.array(found.scores), short.numpy()[:, 0]
    if len(short):
        deeper = vectors.top(queries[short], count + seen.shape[1])
        items[short], scores[short] = first_k(deeper, Constraints(k[short], seen[short]))[0]
    return Found(items, scores)
