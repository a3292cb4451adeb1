"""How much of the exact answer a search finds, how sure that figure is, and how long it takes."""

import time
from bisect import bisect
from collections.abc import Callable, Iterable, Sequence
from itertools import islice

import numpy as np

from trainer.export.index.partition import Partition
from transforms.arrays import windows

STANDARD_ERRORS = 2.5
"""Tuning leaves this margin, so that the recall holds for other queries too."""
DEEPER = 1.13 ** np.arange(8)
"""The depths to consider, as multiples of the least that could be enough."""
NEVER = np.iinfo(np.int32).max
TIMED_CALLS, TIMED_SECONDS = 30, 0.05


def recalls(scores: np.ndarray, true_scores: np.ndarray) -> np.ndarray:
    """Each row's share of `true_scores` [Q, n], best first. By score, so that ties are equal."""
    rounding = 1e-5 * (1 + np.abs(true_scores[:, [0, -1]]))
    high, low = true_scores[:, :1] + rounding[:, :1], true_scores[:, -1:] - rounding[:, 1:]
    return np.minimum(((scores <= high) & (scores >= low)).sum(1) / true_scores.shape[1], 1)


def is_among(items: np.ndarray, others: np.ndarray) -> np.ndarray:
    """[Q, n]: whether each item is in its own row of `others` [Q, ?]."""
    return np.array(list(map(np.isin, items, others)), bool).reshape(items.shape)


def standard_error(values: np.ndarray) -> float:
    return float(values.std() / len(values) ** 0.5)


def assured(found: np.ndarray) -> float:
    """The mean recall, less the margin."""
    return float(found.mean()) - STANDARD_ERRORS * standard_error(found)


def median_ms(function: Callable[..., object], arguments: Iterable[object]) -> float:
    """Of calls on the first few arguments. A slow function is called only three times."""
    seconds: list[float] = []
    for argument in islice(arguments, TIMED_CALLS):
        start = time.perf_counter()
        function(argument)
        seconds.append(time.perf_counter() - start)
        if len(seconds) > 3 and sum(seconds[1:]) > TIMED_SECONDS:
            break
    return 1000 * float(np.median(seconds[1:] or seconds))  # The first call prepares the graph.


class AnswerRanks:
    """Gives the cheapest parameters of a `LeafIndex`, from where the true answers lie in it.

    An item is found when its leaf is among the best `depth`, and its cell among the best `kept`
    cells of those leaves. Both ranks are known without a search, so one pass judges them all.
    """

    def __init__(
        self, partition: Partition, queries: np.ndarray, rows: np.ndarray, target: float
    ) -> None:
        """`rows` [Q, n] are the items that `queries` [Q, D] should find, in the index's order."""
        leaves, cells = partition.leaves, partition.cells
        self._cells, self._leaves = len(cells.centres), len(leaves.centres)
        self._items = len(partition.items)
        cell = np.searchsorted(cells.splits, rows, "right") - 1
        leaf = np.searchsorted(leaves.splits, cell, "right") - 1
        best_leaves = np.argsort(-(queries @ leaves.centres.T + leaves.bonus))
        leaf_ranks = np.take_along_axis(np.argsort(best_leaves), leaf, 1)
        fewest = _enough(leaf_ranks, target, self._leaves) or self._leaves
        self._depths = np.unique(np.minimum(np.ceil(fewest * DEEPER), self._leaves)).astype(int)

        # [depths, Q, n]: the rank of each item's cell among those of the leaves that are read.
        self._ranks = np.empty((len(self._depths), *rows.shape), np.int32)
        places = np.zeros(self._cells, np.int32)
        for number, (query, read) in enumerate(zip(queries, best_leaves, strict=True)):
            read = read[: self._depths[-1]]
            splits, own = windows(leaves.splits[read], leaves.splits[read + 1])
            order = np.argsort(-(cells.centres[own] @ query + cells.bonus[own]))
            places[own[order]] = np.arange(len(own))
            ranks = np.cumsum(order < splits[self._depths, None], 1) - 1
            self._ranks[:, number] = ranks.take(places[cell[number]], 1, mode="clip")
        self._ranks[leaf_ranks >= self._depths[:, None, None]] = NEVER

    def cheapest(self, recall: float, deepest: int) -> tuple[int, int] | None:
        """The `depth` and `kept` that reach a recall by reading the fewest cells and items."""
        settings = [
            (int(depth), kept)
            for depth, ranks in zip(self._depths, self._ranks, strict=True)
            if depth <= deepest and (kept := _enough(ranks, recall, self._cells))
        ]
        a_leaf, a_cell = self._cells / self._leaves, self._items / self._cells
        return min(settings, key=lambda pair: pair[0] * a_leaf + pair[1] * a_cell, default=None)


def least(
    recalls_at: Callable[[int], np.ndarray], target: float, values: Sequence[int]
) -> int | None:
    """The first of the ascending `values` at which the queries reach a recall, if any does."""
    place = bisect(values, False, key=lambda value: assured(recalls_at(value)) >= target)
    return values[place] if place < len(values) else None


def _enough(ranks: np.ndarray, recall: float, most: int) -> int | None:
    """The least number to read for `ranks` [Q, n] to reach a recall."""
    return least(lambda n: (ranks < n).mean(1), recall, range(1, most + 1))
