"""What the trainer itself makes of some requests, by exact search. The gate compares with it."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import tensorflow as tf

from trainer.evaluation.queries import Queries
from trainer.export.graph import CPU, NO_SCORE, Found
from trainer.export.index.exact import Vectors
from trainer.export.index.recall import is_among
from trainer.inputs.held_out import model_inputs
from trainer.inputs.history import History
from trainer.model.frozen import Query
from trainer.ops.threads import blas_threads
from trainer.rescoring.frozen import Rescorer
from trainer.rescoring.joins import is_first

ROWS_AT_ONCE = 50


class Candidates(NamedTuple):
    """[Q, ?]: the identities that each query's answer is chosen from, padded with -1."""

    items: np.ndarray
    scores: np.ndarray  # padded with NO_SCORE
    joiners: np.ndarray | None = None

    def favourites(self, k: int) -> np.ndarray:
        """[Q, k]: the best, with -1 for those that join whether or not the index finds them."""
        best = np.take_along_axis(self.items, np.argsort(-self.scores)[:, :k], 1)
        return best if self.joiners is None else np.where(is_among(best, self.joiners), -1, best)


@dataclass(frozen=True)
class Expected:
    requests: list[dict[str, np.ndarray]]
    queries: np.ndarray  # [Q, D]
    candidates: Candidates
    ids: pa.Array  # by identity


def nearest(
    vectors: Vectors, queries: np.ndarray, seen: np.ndarray, count: int, best: Found | None = None
) -> Candidates:
    """[Q, count]: each query's exact best items apart from those `seen`.

    The queries' `best` rows may be given. Only a query for which they are too few is searched.
    """
    items = np.full((len(queries), count), -1, np.int32)
    scores = np.full(items.shape, NO_SCORE, np.float32)

    def fill(rows: np.ndarray, top: Found) -> None:
        identities = vectors.order[top.items]
        unseen = ~is_among(identities, seen[rows])
        for row, found, own, is_new in zip(rows, identities, top.scores, unseen, strict=True):
            kept = np.flatnonzero(is_new)[:count]
            items[row, : len(kept)], scores[row, : len(kept)] = found[kept], own[kept]

    fill(np.arange(len(queries)), best or vectors.top(queries, 2 * count))
    if len(short := np.flatnonzero(items[:, -1] < 0)):
        fill(short, vectors.top(queries[short], count + seen.shape[1]))
    return Candidates(items, scores)


def rescored(
    rescorer: Rescorer,
    vectors: Vectors,
    queries: Queries,
    query_vectors: np.ndarray,
    seen: np.ndarray,
    has_seed_item: bool,
    best: Found | None = None,
) -> Candidates:
    """[Q, ?]: each query's pool and joiners, and the second stage's scores."""
    inputs, events = model_inputs(queries)
    rows, pools = vectors.rows(), nearest(vectors, query_vectors, seen, rescorer.pool, best).items

    row_of = tf.constant(rows)

    def vectors_of(identities: tf.Tensor) -> tf.Tensor:
        return vectors.of(tf.gather(row_of, identities))

    def scored(start: int) -> Candidates:
        some = slice(start, start + ROWS_AT_ONCE)
        history = History(events, inputs.start[some], inputs.stop[some])
        seed_item = inputs.seed_item[some] if has_seed_item else None
        query = Query(tf.constant(query_vectors[some]), history, seed_item)
        signals = rescorer.read(query)
        joiners = signals.joiners().numpy()
        items = np.hstack([pools[some], joiners])
        allowed = is_first(items).numpy() & ~is_among(items, seen[some])
        items = np.where(allowed & (rows[items] < vectors.size), items, -1)
        scores = rescorer.scores(query, signals, items, vectors_of)
        return Candidates(items, np.where(items >= 0, scores, NO_SCORE), joiners)

    def on_cpu(start: int) -> Candidates:
        with tf.device(CPU):  # Which a new thread does not inherit.
            return scored(start)

    with blas_threads() as (threads, _):
        parts = list(threads.map(on_cpu, range(0, len(queries), ROWS_AT_ONCE)))
    return Candidates(*map(np.concatenate, zip(*parts, strict=True)))
