"""score(s, c) = log(n(s, c) / n(s)) + w·z, where exp(w·z) is the candidate's inverse propensity.

That is the model of Schnabel and Bennett (RecSys 2020), which cannot rank a pair that never
co-occurs. The default adds half a session to every count, and more signals to z.
"""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from typing import Self

import numpy as np
from scipy.sparse import csr_array

from trainer.similar.signals import (
    AbsoluteDifference,
    CandidateValue,
    CountSignal,
    InnerProduct,
    PairSignal,
    TokenCosine,
)
from transforms.cooccurrence.counts import PairCounts

PSEUDO_COUNT = 0.5
SCORES_AT_ONCE = 3_200_000


@dataclass(frozen=True)
class ItemData:
    """All that is known about the items. Arrays have a row for each identity."""

    counts: PairCounts
    candidates: np.ndarray
    """The identities that a list may hold, in ascending order."""
    years: Mapping[str, np.ndarray] = field(default_factory=dict)
    """Dates by name, such as "release year". NaN is unknown."""
    features: Mapping[str, csr_array] = field(default_factory=dict)
    """Each catalogue feature's token weights."""
    embeddings: np.ndarray | None = None
    """The item tower's vectors."""

    def from_counts(self, formula: CountSignal.Formula) -> PairSignal:
        return CountSignal(self.candidates, self.counts, formula)

    def cooccurrence(self) -> PairSignal:
        return self.from_counts(lambda both, seed, item: both)

    def cosine(self) -> PairSignal:
        return self.from_counts(lambda both, seed, item: both / seed**0.5 / item**0.5)

    def similarities(self) -> dict[str, PairSignal]:
        """The signals that rank candidates sensibly by themselves."""
        signals = {"Co-occurrence cosine": self.cosine()}
        for name, tokens in self.features.items():
            signals[f"Shared {name}"] = TokenCosine(self.candidates, tokens)
        if self.embeddings is not None:
            signals["Tower similarity"] = InnerProduct(self.candidates, self.embeddings)
        return signals


@dataclass(frozen=True)
class PropensityModel:
    data: ItemData
    signals: Mapping[str, PairSignal]
    log_count: PairSignal
    backs_off: bool

    @classmethod
    def of(cls, data: ItemData, preset: str) -> Self:
        candidates, counts = data.candidates, data.counts
        signals: dict[str, PairSignal] = {}
        for name, values in {"log popularity": np.log1p(counts.totals), **data.years}.items():
            known = values[np.isfinite(values)]
            if len(known) and np.ptp(known) > 0:
                centred = np.where(np.isfinite(values), values - np.median(known), 0)
                signals[f"Candidate's {name}"] = CandidateValue(candidates, centred)
                signals[f"Difference in {name}"] = AbsoluteDifference(candidates, centred)
        signals["Seed's share of the candidate's sessions"] = data.from_counts(
            lambda both, seed, item: both / item
        )
        if preset == "paper":
            log_count = data.from_counts(lambda both, seed, item: np.log(both / PSEUDO_COUNT))
            return cls(data, signals, log_count, backs_off=False)
        # This signal's weight lets the labels say how far to back off.
        signals["Co-occur at all"] = data.from_counts(lambda both, seed, item: both > 0)
        log_count = data.from_counts(lambda both, seed, item: np.log1p(both / PSEUDO_COUNT))
        return cls(data, signals | data.similarities(), log_count, backs_off=True)

    def naive(self, seeds: np.ndarray) -> np.ndarray:
        """log(n(s, c) / n(s)) as [seeds, candidates]; -inf for what cannot be listed."""
        # `log_count` counts in half sessions, so that it is 0 only where a pair never co-occurs.
        scores = self.log_count.of(seeds)
        if not self.backs_off:
            scores[scores == 0] = -np.inf
        totals = np.maximum(self.data.counts.totals[seeds], 1)
        scores += np.log(PSEUDO_COUNT / totals, dtype=np.float32)[:, None]
        return without_seeds(scores, seeds, self.data.candidates)

    def scores(self, seeds: np.ndarray, weights: np.ndarray) -> np.ndarray:
        """[seeds, candidates], with one weight for each signal."""
        scores = self.naive(seeds)
        for signal, weight in zip(self.signals.values(), weights, strict=True):
            signal.add(scores, seeds, float(weight))
        return scores


def without_seeds(scores: np.ndarray, seeds: np.ndarray, candidates: np.ndarray) -> np.ndarray:
    """Sets each seed's score for itself to -inf, in place."""
    columns = np.minimum(np.searchsorted(candidates, seeds), len(candidates) - 1)
    rows = np.flatnonzero(candidates[columns] == seeds)
    scores[rows, columns[rows]] = -np.inf
    return scores


def blocks(seeds: np.ndarray, candidates: np.ndarray) -> Iterator[np.ndarray]:
    """The seeds, in groups whose scores are small enough to hold."""
    step = max(1, SCORES_AT_ONCE // len(candidates))
    return (seeds[start : start + step] for start in range(0, len(seeds), step))
