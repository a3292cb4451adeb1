"""Builds an index, and finds how deep it must search to reach a recall."""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import numpy as np

from trainer.export.index.exact import ExactIndex, Index, Vectors
from trainer.export.index.leaves import LeafIndex
from trainer.export.index.partition import partition
from trainer.export.index.scann_op import MIN_ITEMS, ScannOpIndex

WORTHWHILE_SHARE = 0.4
"""Reading more of the leaves than this is no faster than exact search."""
RUNG_GROWTH = 4
MAX_COUNT = 4096
FEW_ITEMS = 600
DEEP_QUERIES = 128
STANDARD_ERRORS = 2.5
FIRST_LOOK = 32
"""So many queries are enough to give up a setting that is far too low."""


class Rung(NamedTuple):
    """Settings at which even the last of the best `count` items meet the target recall."""

    count: int  # type: ignore[assignment]
    depth: int
    kept: int


def build_index(kind: str, vectors: Vectors, queries: np.ndarray, seed: int) -> Index:
    """An index of the catalogue, shaped for requests like `queries`."""
    if kind == "scann":
        return LeafIndex(vectors, partition(vectors.array(), queries, seed))
    if kind == "scann-op" and vectors.size >= MIN_ITEMS:
        return ScannOpIndex(vectors.array(), seed)
    return ExactIndex(vectors)


def recalls(scores: np.ndarray, true_scores: np.ndarray) -> np.ndarray:
    """Each row's share of `true_scores` [Q, n], best first. By score, so that ties are equal."""
    rounding = 1e-5 * (1 + np.abs(true_scores[:, [0, -1]]))
    high, low = true_scores[:, :1] + rounding[:, :1], true_scores[:, -1:] - rounding[:, 1:]
    return np.minimum(((scores <= high) & (scores >= low)).sum(1) / true_scores.shape[1], 1)


def standard_error(values: np.ndarray) -> float:
    return float(values.std() / len(values) ** 0.5)


class Tuner:
    def __init__(self, index: Index, vectors: Vectors, target_recall: float) -> None:
        self.index, self.vectors, self.target_recall = index, vectors, target_recall

    def ladder(
        self, queries: np.ndarray, k: int, spare: int = 0, longest: int = MAX_COUNT
    ) -> list[Rung]:
        """Ever longer searches. The first leaves room for `spare` excluded items among the best."""
        counts = [min(k + spare, self.vectors.size)]
        if isinstance(self.index, ExactIndex):
            # A row that has seen every item is never searched again.
            is_few = self.vectors.size <= FEW_ITEMS
            return [Rung(self.vectors.size if is_few else counts[0], 1, 1)]
        while counts[-1] * RUNG_GROWTH <= min(longest, self.vectors.size // 16):
            counts.append(counts[-1] * RUNG_GROWTH)

        truth = self.vectors.top(queries, counts[0]).scores[:, -k:]
        everything = Rung(counts[0], self.index.leaves, self.vectors.size)
        first = self._rung(queries, truth, Rung(counts[0], 1, 4), self.index.leaves, 0.04)
        ladder = [first or everything]

        queries = queries[:DEEP_QUERIES]
        truths = self.vectors.top(queries, counts[-1]).scores
        limit = int(self.index.leaves * WORTHWHILE_SHARE)
        for count in counts[1:]:
            truth = truths[:, count - max(k, count // 8) : count]
            if not (
                rung := self._rung(queries, truth, ladder[-1]._replace(count=count), limit, 0.2)
            ):
                break
            ladder.append(rung)
        return ladder

    def _rung(
        self, queries: np.ndarray, truth: np.ndarray, least: Rung, deepest: int, tolerance: float
    ) -> Rung | None:
        """The cheapest settings from `least` up that find the items whose scores are `truth`."""

        def found(rows: np.ndarray, kept: int, depth: int) -> np.ndarray:
            scores = self.index.search_at(queries[rows], least.count, depth, kept).scores
            return recalls(scores.numpy(), truth[rows])

        most = min(max(16 * least.count, 4096), self.vectors.size)
        of_leaves = 1 - self.index.leaf_misses * (1 - self.target_recall)
        by_depth = _Trials(lambda rows, depth: found(rows, most, depth), len(queries), of_leaves)
        depth = by_depth.least(least.depth, deepest, tolerance)
        if depth is None:
            return None
        by_kept = _Trials(partial(found, depth=depth), len(queries), self.target_recall)
        return Rung(least.count, depth, by_kept.least(least.kept, most, tolerance) or most)


class _Trials:
    """Looks for the least value of a setting at which the queries reach a recall.

    Deep trials are dear, and recall grows with the setting. So a query that did equally well at
    the bounds found so far is not tried between them.
    """

    def __init__(
        self, recalls_at: Callable[[np.ndarray, int], np.ndarray], queries: int, target: float
    ) -> None:
        self._recalls_at, self._target = recalls_at, target
        self._below, self._above = np.zeros(queries), np.ones(queries)

    def least(self, low: int, limit: int, tolerance: float) -> int | None:
        """Within `tolerance` of the least, from `low` to `limit`. None if none is enough."""
        if low > limit:
            return None
        high = low
        while not self._is_enough(high):
            if high == limit:
                return None
            low, high = high + 1, min(2 * high, limit)
        while high - low > tolerance * high:
            middle = (low + high) // 2
            low, high = (low, middle) if self._is_enough(middle) else (middle + 1, high)
        return high

    def _is_enough(self, value: int) -> bool:
        found, rows = self._above.copy(), np.flatnonzero(self._below < self._above)
        for some in (rows[rows < FIRST_LOOK], rows[rows >= FIRST_LOOK]):
            if len(some):
                found[some] = self._recalls_at(some, value)
            first = found[:FIRST_LOOK]
            if first.mean() + STANDARD_ERRORS * standard_error(first) < self._target:
                return False
        if found.mean() - STANDARD_ERRORS * standard_error(found) >= self._target:
            self._above = found
            return True
        self._below = found
        return False
