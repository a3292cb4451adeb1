"""Builds an index, and finds how deep it must search to reach a recall."""

from dataclasses import dataclass
from functools import partial
from math import ceil
from typing import NamedTuple

import numpy as np

from trainer.export.graph import Found
from trainer.export.index.exact import ExactIndex, Index, Vectors
from trainer.export.index.leaves import LeafIndex
from trainer.export.index.partition import Layout, partition
from trainer.export.index.planning import Plan
from trainer.export.index.recall import assured, is_among, recalls
from trainer.export.index.scann_op import LEAF_MISSES, MIN_ITEMS, ScannOpIndex
from trainer.export.index.trials import Trials

WORTHWHILE_SHARE = 0.4
"""Reading more of the leaves than this is no faster than exact search."""
RUNG_GROWTH = 4
MAX_COUNT = 4096
FEW_ITEMS = 600
"""Exact search returns all of so small a catalogue at once, and no row is searched again."""
EXACTLY = 0
"""As a depth: the search passes the index by."""
DEEP_QUERIES = 128
DEEPER = 1.2
ROUNDING_MISSES = 0.05
"""The share of the permitted misses that 8-bit codes are first taken to cause."""


class Rung(NamedTuple):
    """Settings at which even the last of the best `count` items meet the target recall."""

    count: int  # type: ignore[assignment]
    depth: int
    kept: int


@dataclass(frozen=True)
class Ladders:
    goal: tuple[float, ...]  # what they were tuned for: k, the pool and the target recall
    recommend: list[Rung]
    similar: list[Rung]


def build_index(
    kind: str, vectors: Vectors, queries: np.ndarray, seed: int, earlier: Layout | None = None
) -> Index:
    """An index of the catalogue, shaped for requests like `queries`."""
    if kind == "scann":
        return LeafIndex(vectors, partition(vectors.array(), queries, seed, earlier))
    if kind == "scann-op" and vectors.size >= MIN_ITEMS:
        return ScannOpIndex(vectors.array(), seed)
    return ExactIndex(vectors)


class Tuner:
    def __init__(self, index: Index, vectors: Vectors, target_recall: float) -> None:
        self.index, self.vectors, self.target_recall = index, vectors, target_recall

    def ladder(
        self,
        queries: np.ndarray,
        k: int,
        spare: int = 0,
        longest: int = MAX_COUNT,
        best: Found | None = None,
        share: float = 1.0,
    ) -> list[Rung]:
        """Ever longer searches. The first leaves room for `spare` excluded items among the best.

        A caller that has the queries' `best` items, `k + spare` at least, saves finding them again.
        A first search that would need over this `share` of the leaves reads all of them.
        """
        size, leaves = self.vectors.size, self.index.leaves
        counts = [min(k + spare, size)]
        if isinstance(self.index, ExactIndex):
            return [Rung(size if size <= FEW_ITEMS else counts[0], 1, 1)]
        while counts[-1] * RUNG_GROWTH <= min(longest, size // 16):
            counts.append(counts[-1] * RUNG_GROWTH)

        best = best or self.vectors.top(queries, counts[0])
        truth, least = _last(best, counts[0], k), Rung(counts[0], 1, 4)
        first = self._rung(queries, truth, least, ceil(share * leaves))
        ladder = [first or Rung(counts[0], leaves, size)]
        if counts[1:]:
            queries = queries[:DEEP_QUERIES]
            best = self.vectors.top(queries, counts[-1])
        for count in counts[1:]:
            truth, least = _last(best, count, max(k, count // 8)), ladder[-1]._replace(count=count)
            if not (rung := self._rung(queries, truth, least, int(leaves * WORTHWHILE_SHARE))):
                break
            ladder.append(rung)
        return ladder

    def single(self, queries: np.ndarray, k: int, spare: int) -> list[Rung]:
        """A ladder of one search, which is exact where the leaves would not pay."""
        (rung,) = self.ladder(queries, k, spare, longest=0, share=WORTHWHILE_SHARE)
        reads_all = rung[1:] == (self.index.leaves, self.vectors.size)
        return [Rung(rung.count, EXACTLY, 0) if reads_all else rung]

    def still_serves(self, ladder: list[Rung], queries: np.ndarray, k: int) -> bool:
        """Whether a ladder from an earlier state of the index reaches the recall in this one."""
        first, last = ladder[0], ladder[-1]
        if last.depth > self.index.leaves or last.count > self.vectors.size:
            return False
        if first.depth == EXACTLY:
            return True
        truth = _last(self.vectors.top(queries, first.count), first.count, k)
        found = self.index.search_at(queries, *first).scores.numpy()
        return recalls(found, truth.scores).mean() >= self.target_recall

    def shares_found(self, rung: Rung, queries: np.ndarray, rows: np.ndarray) -> np.ndarray:
        """Of each query's `rows` [Q, n]. -1 counts as found."""
        found = self.index.search_at(queries, *rung).items.numpy()
        return (is_among(rows, found) | (rows < 0)).mean(1)

    def deepened(self, ladder: list[Rung], queries: np.ndarray, rows: np.ndarray) -> list[Rung]:
        """A ladder whose first rung also finds enough of the `rows` [Q, n]."""
        leaves, size = self.index.leaves, self.vectors.size
        while ladder[0][1:] != (leaves, size):
            if assured(self.shares_found(ladder[0], queries, rows)) >= self.target_recall:
                break
            ladder = [
                Rung(count, min(ceil(DEEPER * depth), leaves), min(ceil(DEEPER * kept), size))
                for count, depth, kept in ladder
            ]
        return ladder

    def _rung(self, queries: np.ndarray, truth: Found, least: Rung, deepest: int) -> Rung | None:
        """The cheapest settings that find the `truth` among `least.count` items."""
        target = self.target_recall

        def found(rows: np.ndarray | slice, kept: int, depth: int) -> np.ndarray:
            scores = self.index.search_at(queries[rows], least.count, depth, kept).scores
            return recalls(scores.numpy(), truth.scores[rows])

        if isinstance(self.index, LeafIndex):
            aim = target + ROUNDING_MISSES * (1 - target)
            plan = Plan(self.index.partition, queries, truth.items, aim)
            while settings := plan.cheapest(aim, deepest):
                if (lacking := target - assured(found(slice(None), *settings[::-1]))) <= 0:
                    return Rung(least.count, *settings)
                aim += lacking + 0.001
            return None

        most = min(max(16 * least.count, 4096), self.vectors.size)
        of_leaves = 1 - LEAF_MISSES * (1 - target)
        by_depth = Trials(lambda rows, depth: found(rows, most, depth), len(queries), of_leaves)
        if (depth := by_depth.least(least.depth, deepest)) is None:
            return None
        by_kept = Trials(partial(found, depth=depth), len(queries), target)
        return Rung(least.count, depth, by_kept.least(least.kept, most) or most)


def _last(best: Found, count: int, n: int) -> Found:
    """The last n of each query's best `count`."""
    return Found(*(part[:, :count][:, -n:] for part in best))
