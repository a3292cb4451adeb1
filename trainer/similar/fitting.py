"""Fits w so that each seed's relevant items outrank a sample of the rest. The losses are convex."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass

import numpy as np
from scipy.optimize import minimize
from scipy.special import expit

from trainer.ops.top import best_of_rows
from trainer.records.labels import Labels
from trainer.similar.model import PropensityModel, blocks
from trainer.similar.signals import AbsoluteDifference, CandidateValue

UNIFORM_NEGATIVES = 500
HARD_NEGATIVES = 30

Loss = Callable[[np.ndarray], tuple[float, np.ndarray]]
"""From the scores of all samples' candidates, end to end, to the loss and its gradient."""


@dataclass(frozen=True)
class CandidateSample:
    """One seed's judged and sampled candidates."""

    seed: int
    naive: np.ndarray  # [candidates]
    signals: np.ndarray  # [candidates, signals]
    relevance: np.ndarray  # 1 for relevant, -1 for irrelevant, 0 for not judged
    stands_for: np.ndarray  # How many of the catalogue's items each one represents.


def sample_candidates(model: PropensityModel, labels: Labels, seed: int) -> list[CandidateSample]:
    """Leaves out candidates that the model cannot rank, and seeds with no relevant one left."""
    rng = np.random.default_rng(seed)
    groups = blocks(labels.seeds, model.data.candidates)
    every = (sample for seeds in groups for sample in _sample_block(model, labels, seeds, rng))
    return [sample for sample in every if (sample.relevance > 0).any()]


def _sample_block(
    model: PropensityModel, labels: Labels, seeds: np.ndarray, rng: np.random.Generator
) -> Iterator[CandidateSample]:
    naive = model.naive(seeds)
    signals = [signal.of(seeds) for signal in model.signals.values()]
    relevance = labels.relevance[seeds].toarray()
    certain = relevance != 0
    if model.backs_off:
        # In a large catalogue, uniform draws miss the few rivals that decide the top of a list.
        for signal, values in zip(model.signals.values(), signals, strict=True):
            if not isinstance(signal, CandidateValue | AbsoluteDifference):
                np.put_along_axis(certain, best_of_rows(values, HARD_NEGATIVES), True, axis=1)
    for row, seed in enumerate(seeds):
        ranked = np.isfinite(naive[row])
        sure, rest = np.flatnonzero(ranked & certain[row]), np.flatnonzero(ranked & ~certain[row])
        drawn = rng.choice(rest, min(UNIFORM_NEGATIVES, len(rest)), replace=False)
        columns = np.concatenate([sure, drawn])
        yield CandidateSample(
            seed=int(seed),
            naive=naive[row, columns],
            signals=np.stack([values[row, columns] for values in signals], axis=1),
            relevance=relevance[row, columns],
            stands_for=np.repeat([1, len(rest) / max(len(drawn), 1)], [len(sure), len(drawn)]),
        )


@dataclass(frozen=True)
class FittedWeights:
    weights: np.ndarray
    """For the signals as they are."""
    standardised: np.ndarray
    """For one standard deviation of each signal, among the pairs that were fitted."""


def fit_weights(samples: Sequence[CandidateSample], preset: str) -> FittedWeights:
    """Minimises the loss plus a unit normal prior on the standardised weights."""
    naive = np.concatenate([sample.naive for sample in samples])
    signals = np.concatenate([sample.signals for sample in samples], dtype=np.float64)
    spread = signals.std(0)
    spread[spread < 1e-6] = np.inf  # A constant signal gets no weight.
    standard = (signals - signals.mean(0)) / spread
    loss = _hinge(samples) if preset == "paper" else _softmax(samples)

    def objective(weights: np.ndarray) -> tuple[float, np.ndarray]:
        value, gradient = loss(naive + standard @ weights)
        return value + weights @ weights / 2, gradient @ standard + weights

    start = np.zeros(len(spread))
    found = minimize(objective, start, jac=True, method="L-BFGS-B", options={"ftol": 1e-7}).x
    return FittedWeights(found / spread, found)


def _hinge(samples: Sequence[CandidateSample]) -> Loss:
    """The paper's loss: max(0, other - relevant), for each other candidate of the same seed."""
    better, worse = _pairs(samples, against=(-1, 0))

    def loss(scores: np.ndarray) -> tuple[float, np.ndarray]:
        lead = scores[worse] - scores[better]
        return np.maximum(lead, 0).sum(), _spread_over(lead > 0, better, worse, len(scores))

    return loss


def _softmax(samples: Sequence[CandidateSample]) -> Loss:
    """-log P(relevant item | seed) over the whole catalogue, as the sample estimates it, plus a
    logistic loss for each judged-irrelevant item against each relevant one of its seed."""
    sizes = np.array([len(sample.naive) for sample in samples])
    starts = np.cumsum(sizes) - sizes
    log_weight = np.log(np.concatenate([sample.stands_for for sample in samples]))
    relevant = np.concatenate([sample.relevance > 0 for sample in samples])
    wins = np.add.reduceat(relevant, starts, dtype=int)
    better, worse = _pairs(samples, against=(-1,))

    def loss(scores: np.ndarray) -> tuple[float, np.ndarray]:
        logits = scores + log_weight
        log_totals = np.logaddexp.reduceat(logits, starts)
        lead = scores[worse] - scores[better]
        value = wins @ log_totals - scores[relevant].sum() + np.logaddexp(0, lead).sum()
        expected = np.repeat(wins, sizes) * np.exp(logits - np.repeat(log_totals, sizes))
        return value, expected - relevant + _spread_over(expit(lead), better, worse, len(scores))

    return loss


def _pairs(
    samples: Sequence[CandidateSample], against: tuple[int, ...]
) -> tuple[np.ndarray, np.ndarray]:
    """Each relevant candidate, with each of its seed's whose relevance is among `against`."""
    better, worse, start = [], [], 0
    for sample in samples:
        winners = start + np.flatnonzero(sample.relevance > 0)
        losers = start + np.flatnonzero(np.isin(sample.relevance, against))
        better.append(np.repeat(winners, len(losers)))
        worse.append(np.tile(losers, len(winners)))
        start += len(sample.relevance)
    return np.concatenate(better), np.concatenate(worse)


def _spread_over(slope: np.ndarray, better: np.ndarray, worse: np.ndarray, size: int) -> np.ndarray:
    """The gradient by score, from the gradient by each pair's `worse - better`."""
    return np.bincount(worse, slope, size) - np.bincount(better, slope, size)
