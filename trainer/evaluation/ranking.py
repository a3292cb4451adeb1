"""Where each query's target ranks in the whole catalogue, by inner product.

A rank is a count of the items that score no lower than the target, so nothing is sorted: scores
are made and counted in tiles that stay in a core's cache.
"""

from functools import partial

import numpy as np

from trainer.evaluation.queries import Queries
from trainer.ops.threads import blas_threads

DEPTH = 100  # Ranks beyond it are all alike to training and to the gate.
TILE_ITEMS = 240  # Below 256, so that a tile's counts fit in bytes.
TILE_QUERIES = 512
ROUND_ITEMS = 64 * TILE_ITEMS
# Equal vectors can get scores that differ by rounding, and must still tie.
ROUNDING = 2e-6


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
