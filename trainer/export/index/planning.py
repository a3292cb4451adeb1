"""Works out the cheapest settings of a `LeafIndex` from where the true answers lie in it.

An item is found when its leaf is among the best `depth`, and its cell among the best `kept` cells
of those leaves. Both ranks are known without a search, so every setting is judged in one pass.
"""

from bisect import bisect

import numpy as np

from trainer.export.index.partition import Partition
from trainer.export.index.recall import assured
from transforms.arrays import windows

DEEPER = 1.13 ** np.arange(8)
"""The depths to consider, as multiples of the least that could be enough."""
NEVER = np.iinfo(np.int32).max


class Plan:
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
        least = min(_enough(leaf_ranks, target, self._leaves), self._leaves)
        self._depths = np.unique(np.minimum(np.ceil(least * DEEPER), self._leaves)).astype(int)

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
            if depth <= deepest and (kept := _enough(ranks, recall, self._cells)) <= self._cells
        ]
        a_leaf, a_cell = self._cells / self._leaves, self._items / self._cells
        return min(settings, key=lambda pair: pair[0] * a_leaf + pair[1] * a_cell, default=None)


def _enough(ranks: np.ndarray, recall: float, most: int) -> int:
    """The least number to read for `ranks` [Q, n] to reach a recall, or `most + 1`."""
    return bisect(range(most + 1), False, 1, key=lambda n: assured((ranks < n).mean(1)) >= recall)
