"""Chooses and tunes the index of one export."""

from dataclasses import dataclass

import numpy as np

from configs.sections import serving
from trainer.export.graph import Found
from trainer.export.index.exact import ExactIndex, Index, Vectors, similar_queries
from trainer.export.index.partition import Layout
from trainer.export.index.recall import is_among
from trainer.export.index.tuning import WORTHWHILE_SHARE, Rung, Tuner, build_index
from trainer.export.status import has_scann
from trainer.export.timing import median_ms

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
    favourites: np.ndarray | None = None
    """The identities that it puts first, for the first queries. They can be the harder to find."""
    best: Found | None = None
    """Each query's exact best rows, twice as many as it asks for, where they are known already."""


@dataclass(frozen=True)
class Tuning:
    kind: str
    leaves: int
    ladder: list[Rung]
    similar_ladder: list[Rung]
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
    earlier: Layout | None = None,
) -> tuple[Index, Tuning]:
    """The index that meets a demand at the least cost. May reorder `vectors`."""
    kind, k = first_choice(settings, vectors.size), max(settings.k, demand.pool)
    informed = np.count_nonzero(demand.queries[:, :-1], 1) > 0  # The others never reach the index.
    informed |= ~informed.any()
    queries = demand.queries[informed]
    best = demand.best or vectors.top(demand.queries, 2 * k)
    reach = vectors.order[best.items]
    identities = reach[informed]
    spare = _spare(is_among(identities[:, :k], demand.seen[informed]).sum(1), k)

    tuner = exact = Tuner(ExactIndex(vectors), vectors, settings.target_recall)
    if kind != "exact":
        index = build_index(kind, vectors, queries, seed, earlier)
        tuner = Tuner(index, vectors, settings.target_recall)
    rows = vectors.rows()
    ladder = tuner.ladder(queries, k, spare, best=Found(rows[identities], best.scores[informed]))
    if demand.favourites is not None and not isinstance(tuner.index, ExactIndex):
        some = slice(len(demand.favourites))
        in_reach = is_among(demand.favourites, reach[some, : ladder[0].count])
        wanted = rows[np.where(in_reach & informed[some, None], demand.favourites, -1)]
        ladder = tuner.deepened(ladder, demand.queries[some], wanted)
    if settings.kind == "auto" and ladder[0].depth > WORTHWHILE_SHARE * tuner.index.leaves:
        tuner = exact
    if tuner is exact:  # A longer list costs exact search little, and a second search a lot.
        ladder = exact.ladder(queries, k, 2 * spare + k // 4)

    seeds = vectors.array()[np.random.default_rng(seed).integers(vectors.size, size=SEEDS)]
    likes = similar_queries(seeds).numpy()
    similar_ladder = tuner.ladder(likes, settings.k, 1, longest=0)  # It leaves out the seed alone.

    search_ms = _search_ms(tuner.index, queries, ladder[0])
    exact_ms = search_ms if tuner is exact else _search_ms(exact.index, queries, ladder[0])
    index = tuner.index
    return index, Tuning(index.kind, index.leaves, ladder, similar_ladder, search_ms, exact_ms)


def _spare(hits: np.ndarray, k: int) -> int:
    """The cheapest room to leave for exclusions, where `hits` of each query's top k are such."""
    needed = np.ceil(1.25 * hits)  # Some of those that move up are excluded too.
    return min(range(k + 1), key=lambda n: n / k + SECOND_SEARCH * np.mean(needed > n))


def _search_ms(index: Index, queries: np.ndarray, rung: Rung) -> float:
    return median_ms(lambda query: index.search_at(query, *rung), queries[:, None])
