"""Builds an index, and finds how deep it must search to reach a recall."""

from dataclasses import dataclass
from math import ceil
from typing import NamedTuple

import numpy as np

from trainer.export.index.exact import ExactIndex, SearchIndex, Vectors
from trainer.export.index.leaves import LeafIndex
from trainer.export.index.partition import Assignment, partition
from trainer.export.index.recall import AnswerRanks, assured, is_among, least, recalls
from trainer.export.index.scann_op import LEAF_MISSES, MIN_ITEMS, ScannOpIndex
from trainer.ranking.rules import Found

WORTHWHILE_SHARE = 0.4
"""Reading more of the leaves than this is no faster than exact search."""
GROWTH = 4  # of the count, from one search of a ladder to the next
FEWEST_KEPT = 4
MAX_COUNT = 4096
FEW_ITEMS = 600
"""Exact search returns all of so small a catalogue at once, and no row is searched again."""
EXACTLY = 0
"""As a depth: the search passes the index by."""
DEEP_QUERIES = 128
DEEPER = 1.2
ROUNDING_MISSES = 0.05
"""The share of the permitted misses that 8-bit codes are first taken to cause."""


class SearchParameters(NamedTuple):
    """Those at which even the last of the best `count` items meet the target recall."""

    count: int  # type: ignore[assignment]
    depth: int
    kept: int


@dataclass(frozen=True)
class Ladders:
    goal: tuple[float, ...]  # what they were tuned for: k, the pool and the target recall
    recommend: list[SearchParameters]
    similar: list[SearchParameters]


def build_index(
    kind: str, vectors: Vectors, queries: np.ndarray, seed: int, earlier: Assignment | None = None
) -> SearchIndex:
    """An index of the catalogue, shaped for requests like `queries`."""
    if kind == "scann":
        return LeafIndex(vectors, partition(vectors.array(), queries, seed, earlier))
    if kind == "scann-op" and vectors.size >= MIN_ITEMS:
        return ScannOpIndex(vectors.array(), seed)
    return ExactIndex(vectors)


class Tuner:
    def __init__(self, index: SearchIndex, vectors: Vectors, target_recall: float) -> None:
        self.index, self.vectors, self.target_recall = index, vectors, target_recall

    def ladder(
        self, queries: np.ndarray, k: int, spare: int = 0, best: Found | None = None
    ) -> list[SearchParameters]:
        """Ever longer searches. The first leaves room for `spare` excluded items among the best.

        A caller that has the queries' `best` items, `k + spare` at least, saves finding them again.
        """
        size, leaves = self.vectors.size, self.index.leaves
        counts = [min(k + spare, size)]
        if isinstance(self.index, ExactIndex):
            return [SearchParameters(size if size <= FEW_ITEMS else counts[0], 1, 1)]
        while counts[-1] * GROWTH <= min(MAX_COUNT, size // 16):
            counts.append(counts[-1] * GROWTH)

        best = best or self.vectors.top(queries, counts[0])
        truth = _last(best, counts[0], k)
        first = self._cheapest(queries, truth, SearchParameters(counts[0], 1, FEWEST_KEPT), leaves)
        ladder = [first or SearchParameters(counts[0], leaves, size)]
        if counts[1:]:
            queries = queries[:DEEP_QUERIES]
            best = self.vectors.top(queries, counts[-1])
        for count in counts[1:]:
            truth, floor = _last(best, count, max(k, count // 8)), ladder[-1]._replace(count=count)
            if not (how := self._cheapest(queries, truth, floor, int(leaves * WORTHWHILE_SHARE))):
                break
            ladder.append(how)
        return ladder

    def single(self, queries: np.ndarray, k: int, spare: int) -> list[SearchParameters]:
        """A ladder of one search, which is exact where the leaves would not pay."""
        if isinstance(self.index, ExactIndex):
            return self.ladder(queries, k, spare)
        count, deepest = (
            min(k + spare, self.vectors.size),
            ceil(WORTHWHILE_SHARE * self.index.leaves),
        )
        truth = _last(self.vectors.top(queries, count), count, k)
        how = self._cheapest(queries, truth, SearchParameters(count, 1, FEWEST_KEPT), deepest)
        return [how or SearchParameters(count, EXACTLY, 0)]

    def still_serves(
        self,
        ladder: list[SearchParameters],
        k: int,
        queries: np.ndarray,
        true_scores: np.ndarray | None = None,
        answers: np.ndarray | None = None,
    ) -> bool:
        """Whether a ladder from an earlier state of the index reaches the recall in this one.

        A caller may have the queries' `true_scores`, and identities `answers` that must be found.
        """
        first, last = ladder[0], ladder[-1]
        if last.depth > self.index.leaves or last.count > self.vectors.size:
            return False
        if first.depth == EXACTLY:
            return True
        if true_scores is None:
            true_scores = self.vectors.top(queries, first.count).scores
        items, scores = map(np.asarray, self.index.search_at(queries, *first))
        recall = recalls(scores, true_scores[:, : first.count][:, -k:]).mean()
        shares = 1 if answers is None else _shares_found(self.vectors.rows()[answers], items)
        return bool(min(recall, np.mean(shares)) >= self.target_recall)

    def deepened(
        self, ladder: list[SearchParameters], queries: np.ndarray, rows: np.ndarray
    ) -> list[SearchParameters]:
        """A ladder whose first search also finds enough of the `rows` [Q, n]."""
        leaves, size = self.index.leaves, self.vectors.size
        while ladder[0][1:] != (leaves, size):
            found = self.index.search_at(queries, *ladder[0]).items.numpy()
            if assured(_shares_found(rows, found)) >= self.target_recall:
                break
            ladder = [
                SearchParameters(
                    count, min(ceil(DEEPER * depth), leaves), min(ceil(DEEPER * kept), size)
                )
                for count, depth, kept in ladder
            ]
        return ladder

    def _cheapest(
        self, queries: np.ndarray, truth: Found, floor: SearchParameters, deepest: int
    ) -> SearchParameters | None:
        """The cheapest parameters that find the `truth` among `floor.count` items."""
        target, count = self.target_recall, floor.count

        def found(depth: int, kept: int) -> np.ndarray:
            scores = self.index.search_at(queries, count, depth, kept).scores
            return recalls(scores.numpy(), truth.scores)

        if isinstance(self.index, LeafIndex):
            aim = target + ROUNDING_MISSES * (1 - target)
            ranks = AnswerRanks(self.index.partition, queries, truth.items, aim)
            while settings := ranks.cheapest(aim, deepest):
                if (lacking := target - assured(found(*settings))) <= 0:
                    return SearchParameters(count, *settings)
                aim += lacking + 0.001
            return None

        # The inside of ScaNN's op cannot be seen, so its parameters are found by trying them.
        most = min(max(16 * count, 4096), self.vectors.size)
        of_leaves = 1 - LEAF_MISSES * (1 - target)
        depth = least(lambda depth: found(depth, most), of_leaves, _steps(floor.depth, deepest))
        if depth is None:
            return None
        kept = least(lambda kept: found(depth, kept), target, _steps(floor.kept, most))
        return SearchParameters(count, depth, kept or most)


def _steps(low: int, high: int) -> list[int]:
    """A few percent apart, so that a bisection seldom tries the high values, which are dear."""
    return (
        np.unique(np.geomspace(low, high, 128).round().astype(int)).tolist() if low <= high else []
    )


def _shares_found(rows: np.ndarray, found: np.ndarray) -> np.ndarray:
    """Of each query's `rows` [Q, n]. -1 counts as found."""
    return (is_among(rows, found) | (rows < 0)).mean(1)


def _last(best: Found, count: int, n: int) -> Found:
    """The last n of each query's best `count`."""
    return Found(*(part[:, :count][:, -n:] for part in best))
