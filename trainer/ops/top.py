"""The highest scores, and the largest inner products, found exactly without a full sort."""

from math import isqrt

import numpy as np

from trainer.ops.threads import blas_threads

TILE_ITEMS = 512
TILE_QUERIES = 256
LONG = 64
"""Below this many scores for each one wanted, a floor saves less than it costs."""


def best(scores: np.ndarray, k: int) -> np.ndarray:
    """The positions of the k highest of `scores` [n], best first. All, where there are fewer."""
    if len(scores) > LONG * k > 0:
        # The kth best of a sample is a floor for the top k, and few scores are above it.
        floor = np.partition(scores[:: isqrt(len(scores) // k)], -k)[-k]
        above = np.flatnonzero(scores > floor)
        if len(above) < k:
            above = np.append(above, np.flatnonzero(scores == floor)[: k - len(above)])
        top = above[np.argpartition(scores[above], -k)[-k:]]
    else:
        top = np.argpartition(-scores, k)[:k] if len(scores) > k else np.arange(len(scores))
    return top[np.lexsort((top, -scores[top]))]


def best_of_rows(scores: np.ndarray, k: int) -> np.ndarray:
    return np.stack([best(row, k) for row in scores])


def exact_top(items: np.ndarray, queries: np.ndarray, k: int) -> tuple[np.ndarray, np.ndarray]:
    """For each of `queries` [Q, D], the best k rows of `items` [N, D], and their scores.

    The best k items lie in the k runs of items whose maxima are best. So one pass keeps nothing
    but those maxima, and only k runs are scored again.
    """
    k = min(k, len(items))
    run = max(1, isqrt(len(items) // k) // 3)
    rest = np.arange(len(items) // run * run, len(items))
    found, scores = np.empty((len(queries), k), np.int32), np.empty((len(queries), k), np.float32)

    def fill(rows: np.ndarray) -> None:
        for row, maxima in zip(rows, _maxima(items, queries[rows], run), strict=True):
            some = np.append(best(maxima, k)[:, None] * run + np.arange(run), rest)
            own = maxima[some] if run == 1 else items.take(some, 0) @ queries[row]
            top = best(own, k)
            found[row], scores[row] = some[top], own[top]

    with blas_threads() as (pool, threads):
        blocks = threads * (1 + len(queries) // (threads * TILE_QUERIES))
        list(pool.map(fill, filter(len, np.array_split(np.arange(len(queries)), blocks))))
    return found, scores


def _maxima(items: np.ndarray, queries: np.ndarray, run: int) -> np.ndarray:
    """[Q, N // run]: the highest score in each whole run of items."""
    maxima = np.empty((len(queries), len(items) // run), np.float32)
    columns, step = np.ascontiguousarray(queries.T), max(TILE_ITEMS // run, 16)
    for start in range(0, maxima.shape[1], step):
        stop = min(start + step, maxima.shape[1])
        tile = items[start * run : stop * run] @ columns
        maxima[:, start:stop] = tile.reshape(-1, run, len(queries)).max(1).T
    return maxima
