"""Recommendation lists: the best items that a query has not seen."""

from collections.abc import Iterable, Iterator

import numpy as np

from trainer.evaluation.queries import Queries
from trainer.ops.top import best

Scored = tuple[np.ndarray, np.ndarray]
"""One query's candidate items and their scores."""

NOTHING: Scored = (np.zeros(0, np.int32), np.zeros(0, np.float32))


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
