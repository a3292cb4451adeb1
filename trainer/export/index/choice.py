"""Chooses and tunes the index of one export."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from configs.sections import serving
from trainer.export.index.exact import ExactIndex, SearchIndex, Vectors, similar_queries
from trainer.export.index.layout import Earlier
from trainer.export.index.leaves import LeafIndex
from trainer.export.index.recall import is_among, median_ms
from trainer.export.index.tuning import (
    WORTHWHILE_SHARE,
    Ladders,
    SearchParameters,
    Tuner,
    build_index,
)
from trainer.ranking.rules import Found
from transforms.runtime.environment import has_scann

EXACT_BELOW = 30_000
"""From here the leaves are twice as fast. Below, they save too little to miss items for."""
SECOND_SEARCH = 4
"""What it costs, in first searches, to fill a row that its exclusions left short."""
SEEDS = 256


@dataclass(frozen=True)
class Demand:
    """A sample of what the index will be asked."""

    queries: np.ndarray  # [Q, D]
    seen: np.ndarray  # [Q, ?]: the identities that each query excludes
    pool: int = 0
    """How many items a second stage asks for."""
    favourites: Callable[[Found], np.ndarray] | None = None
    """From the queries' exact best rows: the identities that it puts first, for the first queries.
    They can be the harder to find."""
    answered: tuple[np.ndarray, np.ndarray, np.ndarray] | None = None
    """Other queries, their exact best scores, and the identities that the index must find."""


@dataclass(frozen=True)
class Tuning:
    kind: str
    leaves: int
    ladders: Ladders
    search_ms: float
    exact_search_ms: float


def first_choice(settings: serving.Index, items: int) -> str:
    """The kind of index to build. `auto` may yet fall back on exact search."""
    if settings.kind != "auto":
        return settings.kind
    return "scann" if items >= EXACT_BELOW and has_scann() else "exact"


def tune(
    settings: serving.Index,
    vectors: Vectors,
    demand: Demand,
    seed: int,
    earlier: Earlier | None = None,
) -> tuple[SearchIndex, Tuning]:
    """The index that meets a demand at the least cost. May reorder `vectors`.

    An `earlier` index is adjusted where it can be, and keeps each ladder that still serves.
    """
    kind, k = first_choice(settings, vectors.size), max(settings.k, demand.pool)
    queries = demand.queries[_informed(demand.queries)]
    goal = (settings.k, demand.pool, settings.target_recall)
    tuner = exact = Tuner(ExactIndex(vectors), vectors, settings.target_recall)
    if kind != "exact":
        index = build_index(kind, vectors, queries, seed, earlier.layout if earlier else None)
        tuner = Tuner(index, vectors, settings.target_recall)
    kept = _kept(earlier, tuner.index, goal)

    answered = demand.answered and [part[_informed(demand.answered[0])] for part in demand.answered]
    if kept and answered and tuner.still_serves(kept.recommend, k, *answered):
        ladder = kept.recommend
    else:
        ladder, spare = _ladder(tuner, demand, k)
        if settings.kind == "auto" and ladder[0].depth > WORTHWHILE_SHARE * tuner.index.leaves:
            tuner, kept = exact, None
        if tuner is exact:  # A longer list costs exact search little, and a second search a lot.
            ladder = exact.ladder(queries, k, 2 * spare + k // 4)

    seeds = vectors.array()[np.random.default_rng(seed).integers(vectors.size, size=SEEDS)]
    likes = similar_queries(seeds).numpy()
    if kept and tuner.still_serves(kept.similar, settings.k, likes[: SEEDS // 4]):
        similar = kept.similar
    else:
        similar = tuner.single(likes, settings.k, 1)  # It leaves out the seed alone.

    index, search_ms = tuner.index, _search_ms(tuner.index, queries, ladder[0])
    exact_ms = search_ms if tuner is exact else _search_ms(exact.index, queries, ladder[0])
    ladders = Ladders(goal, ladder, similar)
    return index, Tuning(index.kind, index.leaves, ladders, search_ms, exact_ms)


def _informed(queries: np.ndarray) -> np.ndarray:
    """Marks the queries that have a taste. The others never reach the index."""
    informed = np.count_nonzero(queries[:, :-1], 1) > 0
    return informed | ~informed.any()


def _kept(earlier: Earlier | None, index: SearchIndex, goal: tuple[float, ...]) -> Ladders | None:
    """The earlier ladders, if this is the same index adjusted, and for the same goal."""
    if earlier and isinstance(index, LeafIndex) and index.partition.built == earlier.layout.built:
        return earlier.ladders if earlier.ladders.goal == goal else None
    return None


def _ladder(tuner: Tuner, demand: Demand, k: int) -> tuple[list[SearchParameters], int]:
    """Tuned afresh. Also returns the room that its first search leaves for exclusions."""
    vectors, informed = tuner.vectors, _informed(demand.queries)
    best = vectors.top(demand.queries, 2 * k)
    own = Found(*(part[informed] for part in best))
    spare = _spare(is_among(vectors.order[own.items[:, :k]], demand.seen[informed]).sum(1), k)
    ladder = tuner.ladder(demand.queries[informed], k, spare, best=own)
    if demand.favourites and not isinstance(tuner.index, ExactIndex):
        rows = vectors.rows()[demand.favourites(best)]
        some = slice(len(rows))
        in_reach = is_among(rows, best.items[some, : ladder[0].count]) & informed[some, None]
        ladder = tuner.deepened(ladder, demand.queries[some], np.where(in_reach, rows, -1))
    return ladder, spare


def _spare(hits: np.ndarray, k: int) -> int:
    """The cheapest room to leave for exclusions, where `hits` of each query's top k are such."""
    needed = np.ceil(1.25 * hits)  # Some of those that move up are excluded too.
    return min(range(k + 1), key=lambda n: n / k + SECOND_SEARCH * np.mean(needed > n))


def _search_ms(index: SearchIndex, queries: np.ndarray, how: SearchParameters) -> float:
    return median_ms(lambda query: index.search_at(query, *how), queries[:, None])
