"""Recommendation lists: the best items that a query has not seen."""

from collections.abc import Iterable, Iterator

import numpy as np

from trainer.evaluation.queries import Queries
from trainer.ops.top import best

Scored = tuple[np.ndarray, np.ndarray]
"""One query's candidate items and their scores."""

NOTHING: Scored = (np.zeros(0, np.int32), np.zeros(0, np.float32))


def top_lists(
    scored: Iterable[Scored],
    fallback: np.ndarray,
    queries: Queries,
    exclude_seen: bool,
    k: int,
) -> np.ndarray:
    """[Q, k] items, padded with -1: each query's best candidates, then `fallback` in its order.

    `fallback` holds every item that may be recommended.
    """
    seen = [NOTHING[0]] * len(queries)
    for rows, items, counts in queries.seen if exclude_seen else ():
        for row, count in zip(rows, counts, strict=True):
            seen[row] = items[:count]
    taken = np.zeros(max(fallback.max(), queries.past_items.max(initial=0)) + 1, bool)
    lists = np.full((len(queries), k), -1, np.int32)
    for row, had, (items, scores) in zip(lists, seen, scored, strict=True):
        taken[had] = True
        first = items[best(scores, k + len(had))]
        first = first[~taken[first]][:k]
        taken[first] = True
        rest = fallback[: k + len(had)]
        chosen = np.concatenate([first, rest[~taken[rest]]])[:k]
        row[: len(chosen)] = chosen
        taken[had] = taken[first] = False
    return lists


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
