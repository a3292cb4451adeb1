"""The whole catalogue by score: where each query's target ranks, and its best unseen items.

A rank is a count of the items that score no lower than the target, so nothing is sorted: scores
are made and counted in tiles that stay in a core's cache.
"""

from collections.abc import Iterable, Iterator
from functools import partial

import numpy as np

from trainer.inputs.queries import Queries
from trainer.ops.threads import blas_threads
from trainer.ops.top import best

DEPTH = 100  # Ranks beyond it are all alike to training and to the gate.
TILE_ITEMS = 240  # Below 256, so that a tile's counts fit in bytes.
TILE_QUERIES = 512
ROUND_ITEMS = 64 * TILE_ITEMS
# Equal vectors can get scores that differ by rounding, and must still tie.
ROUNDING = 2e-6
Scored = tuple[np.ndarray, np.ndarray]
"""One query's candidate items and their scores."""

NOTHING: Scored = (np.zeros(0, np.int32), np.zeros(0, np.float32))


def ranks(
    query_vectors: np.ndarray,
    item_vectors: np.ndarray,
    queries: Queries,
    active: np.ndarray,
    exclude_seen: bool,
    depth: int | None = None,
) -> np.ndarray:
    """Each target's rank among the active items. 1 is best; ties and NaN count against it.

    Targets are active and, with `exclude_seen`, new to their user, as `held_out` picks them.
    With `depth`, any rank beyond it is given as `depth + 1`, which saves most of the work.
    """
    if not len(queries):
        return np.zeros(0, np.int64)
    terms = query_vectors * item_vectors[queries.item]
    bars = terms.sum(1) - ROUNDING * np.abs(terms).sum(1)
    ahead = np.zeros(len(queries), np.int64)
    if exclude_seen:
        ahead -= _seen_ahead(query_vectors, item_vectors, bars, queries, active)

    items = np.flatnonzero(active)
    if depth is None:
        depth = len(items)
    else:  # Likely rivals go first, so that a target which is out of reach is dropped early.
        items = items[np.argsort(-(item_vectors @ query_vectors.mean(0))[items])]
    with blas_threads() as (pool, threads):
        for start in range(0, len(items), ROUND_ITEMS):
            rows = np.flatnonzero(ahead <= depth)
            if not len(rows):
                break
            blocks = np.array_split(rows, threads * -(-len(rows) // (threads * TILE_QUERIES)))
            count = partial(_ahead, item_vectors[items[start : start + ROUND_ITEMS]])
            counts = pool.map(count, (query_vectors[b] for b in blocks), (bars[b] for b in blocks))
            ahead[rows] += np.concatenate(list(counts))
    return np.clip(ahead, 1, depth + 1)


def recall(ranks: np.ndarray, k: int) -> float:
    """The share of targets in the top k; 0 without any."""
    return float(np.mean(ranks <= k)) if len(ranks) else 0.0


def _ahead(items: np.ndarray, queries: np.ndarray, bars: np.ndarray) -> np.ndarray:
    """For each of `queries` [Q, D], how many of `items` [N, D] do not score below its bar [Q]."""
    columns = np.ascontiguousarray(queries.T)
    scores = np.empty((TILE_ITEMS, len(queries)), bars.dtype)
    below = np.empty(scores.shape, bool)
    starts = range(0, len(items), TILE_ITEMS)
    behind = np.empty((len(starts), len(queries)), np.uint8)
    for start, counts in zip(starts, behind, strict=True):
        tile = items[start : start + TILE_ITEMS]
        np.matmul(tile, columns, out=scores[: len(tile)])
        np.less(scores, bars, out=below)
        np.add.reduce(below[: len(tile)].view(np.uint8), axis=0, out=counts)
    return len(items) - behind.sum(0, dtype=np.int64)


def _seen_ahead(
    query_vectors: np.ndarray,
    item_vectors: np.ndarray,
    bars: np.ndarray,
    queries: Queries,
    active: np.ndarray,
) -> np.ndarray:
    """How many of the items ahead of each target its user already had."""
    ahead = np.zeros(len(queries), np.int64)
    for rows, items, counts in queries.seen:
        for start in range(0, len(items), 1024):
            some = items[start : start + 1024]
            below = query_vectors[rows] @ item_vectors[some].T < bars[rows, None]
            had = np.arange(start, start + len(some)) < counts[:, None]
            ahead[rows] += (had & active[some] & ~below).sum(1)
    return ahead


class Lister:
    """Makes top-k lists for some queries, from one method's scores after another's."""

    def __init__(self, queries: Queries, exclude_seen: bool, k: int) -> None:
        self._seen = seen_items(queries) if exclude_seen else [NOTHING[0]] * len(queries)
        self._last_seen, self._k = queries.past_items.max(initial=0), k

    def __call__(self, scored: Iterable[Scored], fallback: np.ndarray) -> np.ndarray:
        """[Q, k] items, padded with -1: each query's best candidates, then `fallback` in its order.

        `fallback` holds every item that may be recommended.
        """
        k = self._k
        free = np.ones(max(fallback.max(), self._last_seen) + 1, bool)
        lists = np.full((len(self._seen), k), -1, np.int32)
        for row, had, (items, scores) in zip(lists, self._seen, scored, strict=False):
            free[had] = False
            chosen = items
            if len(items):
                unseen = free[items] if len(had) else slice(None)
                chosen = items[unseen][best(scores[unseen], k)]
            if len(chosen) < k:
                free[chosen] = False
                rest = fallback[: k + len(had)]
                chosen = np.concatenate([chosen, rest[free[rest]]])[:k]
                free[chosen] = True
            row[: len(chosen)] = chosen
            free[had] = True
        return lists


def seen_items(queries: Queries) -> list[np.ndarray]:
    """The distinct items in each query's past."""
    seen = [NOTHING[0]] * len(queries)
    for rows, items, counts in queries.seen:
        for row, count in zip(rows.tolist(), counts.tolist(), strict=True):
            seen[row] = items[:count]
    return seen


def distinct(queries: Queries) -> tuple[Queries, np.ndarray]:
    """One query for each past and seed item, which a basket's queries share; and whose each is."""
    keys = np.stack([queries.past_starts, queries.past_ends, queries.seed_item], 1)
    _, firsts, rows = np.unique(keys, return_index=True, return_inverse=True, axis=0)
    return queries.take(firsts), rows


def inner_products(
    query_vectors: np.ndarray, item_vectors: np.ndarray, active: np.ndarray
) -> Iterator[Scored]:
    """Every active item's score, for one query after another."""
    items = np.flatnonzero(active)
    vectors = item_vectors if active.all() else item_vectors[items]
    for start in range(0, len(query_vectors), 64):
        for scores in query_vectors[start : start + 64] @ vectors.T:
            yield items, scores


def ranks_in(lists: np.ndarray, targets: np.ndarray) -> np.ndarray:
    """Each target's place in its list, from 1. One past the end where it is absent."""
    found = lists == targets[:, None]
    return np.where(found.any(1), found.argmax(1), lists.shape[1]) + 1
