"""The kinds of evidence about a seed and a candidate. Each is scored for all candidates at once."""

from abc import ABC, abstractmethod
from collections.abc import Callable

import numpy as np
from scipy.sparse import csr_array

from transforms.cooccurrence.counts import PairCounts

COMMON = 1 / 32  # A token that this share of the items have is cheaper in a dense matmul.


class PairSignal(ABC):
    """Seeds are identities. Columns are places in `candidates`, an array of identities."""

    def __init__(self, candidates: np.ndarray) -> None:
        self.candidates = candidates

    @abstractmethod
    def add(self, scores: np.ndarray, seeds: np.ndarray, weight: float) -> None:
        """Adds `weight` times the signal to `scores` [seeds, candidates]."""

    def of(self, seeds: np.ndarray) -> np.ndarray:
        values = np.zeros((len(seeds), len(self.candidates)), np.float32)
        self.add(values, seeds, 1.0)
        return values


class CandidateValue(PairSignal):
    """A number of the candidate's own, whatever the seed."""

    def __init__(self, candidates: np.ndarray, values: np.ndarray) -> None:
        super().__init__(candidates)
        self.values = values[candidates].astype(np.float32)

    def add(self, scores: np.ndarray, seeds: np.ndarray, weight: float) -> None:
        scores += weight * self.values


class AbsoluteDifference(PairSignal):
    """The absolute difference between the seed's number and the candidate's."""

    def __init__(self, candidates: np.ndarray, values: np.ndarray) -> None:
        super().__init__(candidates)
        self.of_seeds = values.astype(np.float32)
        self.of_candidates = self.of_seeds[candidates]

    def add(self, scores: np.ndarray, seeds: np.ndarray, weight: float) -> None:
        scaled = abs(weight) * self.of_candidates
        gap, accumulate = np.empty_like(scaled), np.add if weight > 0 else np.subtract
        for row, value in zip(scores, abs(weight) * self.of_seeds[seeds], strict=True):
            np.abs(np.subtract(scaled, value, out=gap), out=gap)  # A row stays in the cache.
            accumulate(row, gap, out=row)


class CountSignal(PairSignal):
    """A function of n(s, c), n(s) and n(c) for pairs that co-occur, and 0 for the others."""

    Formula = Callable[[np.ndarray, np.ndarray, np.ndarray], np.ndarray]

    def __init__(self, candidates: np.ndarray, counts: PairCounts, formula: Formula) -> None:
        super().__init__(candidates)
        self.counts, self.formula = counts, formula
        self.columns = np.full(len(counts.totals), -1, np.int32)
        self.columns[candidates] = np.arange(len(candidates))

    def add(self, scores: np.ndarray, seeds: np.ndarray, weight: float) -> None:
        pairs, totals = self.counts.pairs[seeds].tocoo(), self.counts.totals
        values = weight * self.formula(pairs.data, totals[seeds][pairs.row], totals[pairs.col])
        columns = self.columns[pairs.col]
        listed = columns >= 0
        scores[pairs.row[listed], columns[listed]] += values[listed]


class InnerProduct(PairSignal):
    """The inner product of two items' vectors."""

    def __init__(self, candidates: np.ndarray, vectors: np.ndarray) -> None:
        super().__init__(candidates)
        self.of_seeds = vectors.astype(np.float32, copy=False)
        self.of_candidates = np.ascontiguousarray(self.of_seeds[candidates].T)

    def add(self, scores: np.ndarray, seeds: np.ndarray, weight: float) -> None:
        if len(self.of_candidates):
            scores += (weight * self.of_seeds[seeds]) @ self.of_candidates


class TokenCosine(PairSignal):
    """The cosine of two items' tokens, weighted by inverse document frequency."""

    def __init__(self, candidates: np.ndarray, tokens: csr_array) -> None:
        super().__init__(candidates)
        holders = np.bincount(tokens.indices, minlength=tokens.shape[1])
        weighted = tokens * (1 + np.log((1 + tokens.shape[0]) / (1 + holders)))
        norms = np.sqrt(weighted.power(2).sum(1))
        unit = (weighted / np.maximum(norms, 1e-12)[:, None]).astype(np.float32).tocsr()
        common = holders > COMMON * tokens.shape[0]
        self.common = InnerProduct(candidates, unit[:, common].toarray())
        self.rare_of_seeds = unit[:, ~common]
        self.rare_of_candidates = self.rare_of_seeds[candidates].T.tocsr()

    def add(self, scores: np.ndarray, seeds: np.ndarray, weight: float) -> None:
        self.common.add(scores, seeds, weight)
        rare = (self.rare_of_seeds[seeds] @ self.rare_of_candidates).tocoo()
        scores[rare.row, rare.col] += weight * rare.data
