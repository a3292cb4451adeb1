"""Chooses and tunes the index of one export."""

from dataclasses import dataclass

import numpy as np
import tensorflow as tf

from configs import serving
from trainer.export.index.exact import ExactIndex, Index, Vectors
from trainer.export.index.tuning import WORTHWHILE_SHARE, Rung, Tuner, build_index
from trainer.export.release.probe import TIMED, median_ms
from trainer.export.signatures import similar_queries
from trainer.export.status import has_scann

EXACT_BELOW = 30_000
"""From here the leaves are twice as fast. Below, they save too little to miss items for."""
SECOND_SEARCH = 4
"""What it costs, in first searches, to fill a row that its exclusions left short."""
SEEDS = 256


@dataclass(frozen=True)
class Tuning:
    kind: str
    leaves: int
    ladder: list[Rung]
    similar_ladder: list[Rung]
    search_ms: float
    exact_search_ms: float


def tune(
    settings: serving.Index,
    vectors: Vectors,
    queries: np.ndarray,
    seen: np.ndarray,
    seed: int,
) -> tuple[Index, Tuning]:
    """For `queries` [Q, D] and the identities they exclude [Q, ?]. May reorder `vectors`."""
    k, kind = settings.k, settings.kind
    if kind == "auto":
        kind = "scann" if vectors.size >= EXACT_BELOW and has_scann() else "exact"
    if (informed := queries[:, :-1].any(1)).any():  # The others never reach the index.
        queries, seen = queries[informed], seen[informed]
    top = vectors.order[vectors.top(queries, k).items]
    spare = _spare(np.array([np.isin(b, own).sum() for b, own in zip(top, seen, strict=True)]), k)

    exact = Tuner(ExactIndex(vectors), vectors, settings.target_recall)
    tuner = exact
    if kind != "exact":
        index = build_index(kind, vectors, queries, seed)
        tuner = Tuner(index, vectors, settings.target_recall)
    ladder = tuner.ladder(queries, k, spare)
    if settings.kind == "auto" and ladder[0].depth > WORTHWHILE_SHARE * tuner.index.leaves:
        tuner = exact
    if tuner is exact:  # A longer list costs exact search little, and a second search a lot.
        ladder = exact.ladder(queries, k, 2 * spare + k // 4)

    seeds = vectors.array()[np.random.default_rng(seed).integers(vectors.size, size=SEEDS)]
    likes = similar_queries(seeds, np.ones(SEEDS, bool)).numpy()
    similar_ladder = tuner.ladder(likes, k, 1, longest=k)  # It leaves out the seed alone.

    search_ms = _search_ms(tuner.index, queries, ladder[0])
    exact_ms = search_ms if tuner is exact else _search_ms(exact.index, queries, ladder[0])
    index = tuner.index
    return index, Tuning(index.kind, index.leaves, ladder, similar_ladder, search_ms, exact_ms)


def _spare(hits: np.ndarray, k: int) -> int:
    """The cheapest room to leave for exclusions, where `hits` of each query's top k are such."""
    needed = np.ceil(1.25 * hits)  # Some of those that move up are excluded too.
    return min(range(k + 1), key=lambda n: n / k + SECOND_SEARCH * np.mean(needed > n))


def _search_ms(index: Index, queries: np.ndarray, rung: Rung) -> float:
    signature = [tf.TensorSpec([None, queries.shape[1]])]
    search = tf.function(lambda batch: index.search(batch, *rung), signature, autograph=False)
    return median_ms(search.get_concrete_function(), [tf.constant([q]) for q in queries[:TIMED]])
