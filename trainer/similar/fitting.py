"""Fits w so that each seed's relevant items outrank the rest. Both losses are convex."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np
from scipy.optimize import minimize
from scipy.special import expit

from trainer.similar.sampling import Contest

Loss = Callable[[np.ndarray], tuple[float, np.ndarray]]
"""From the scores of all contests' candidates, end to end, to the loss and its gradient."""


@dataclass(frozen=True)
class Fit:
    weights: np.ndarray
    """For the signals as they are."""
    standardised: np.ndarray
    """For one standard deviation of each signal, among the pairs that were fitted."""


def fit_weights(contests: Sequence[Contest], preset: str) -> Fit:
    """Minimises the loss plus a unit normal prior on the standardised weights."""
    naive = np.concatenate([contest.naive for contest in contests])
    signals = np.concatenate([contest.signals for contest in contests], dtype=np.float64)
    spread = signals.std(0)
    spread[spread < 1e-6] = np.inf  # A constant signal gets no weight.
    standard = (signals - signals.mean(0)) / spread
    loss = _hinge(contests) if preset == "paper" else _softmax(contests)

    def objective(weights: np.ndarray) -> tuple[float, np.ndarray]:
        value, gradient = loss(naive + standard @ weights)
        return value + weights @ weights / 2, gradient @ standard + weights

    start = np.zeros(len(spread))
    found = minimize(objective, start, jac=True, method="L-BFGS-B", options={"ftol": 1e-7}).x
    return Fit(found / spread, found)


def _hinge(contests: Sequence[Contest]) -> Loss:
    """The paper's loss: max(0, other - relevant), for each other candidate of the same seed."""
    better, worse = _pairs(contests, rivals=(-1, 0))

    def loss(scores: np.ndarray) -> tuple[float, np.ndarray]:
        lead = scores[worse] - scores[better]
        return np.maximum(lead, 0).sum(), _spread_over(lead > 0, better, worse, len(scores))

    return loss


def _softmax(contests: Sequence[Contest]) -> Loss:
    """-log P(relevant item | seed) over the whole catalogue, as the sample estimates it, plus a
    logistic loss for each judged-irrelevant item against each relevant one of its seed."""
    sizes = np.array([len(contest.naive) for contest in contests])
    starts = np.cumsum(sizes) - sizes
    log_weight = np.log(np.concatenate([contest.stands_for for contest in contests]))
    relevant = np.concatenate([contest.verdicts > 0 for contest in contests])
    wins = np.add.reduceat(relevant, starts, dtype=int)
    better, worse = _pairs(contests, rivals=(-1,))

    def loss(scores: np.ndarray) -> tuple[float, np.ndarray]:
        logits = scores + log_weight
        log_totals = np.logaddexp.reduceat(logits, starts)
        lead = scores[worse] - scores[better]
        value = wins @ log_totals - scores[relevant].sum() + np.logaddexp(0, lead).sum()
        expected = np.repeat(wins, sizes) * np.exp(logits - np.repeat(log_totals, sizes))
        return value, expected - relevant + _spread_over(expit(lead), better, worse, len(scores))

    return loss


def _pairs(contests: Sequence[Contest], rivals: tuple[int, ...]) -> tuple[np.ndarray, np.ndarray]:
    """Each relevant candidate, against each of its contest's whose verdict is among `rivals`."""
    better, worse, start = [], [], 0
    for contest in contests:
        winners = start + np.flatnonzero(contest.verdicts > 0)
        losers = start + np.flatnonzero(np.isin(contest.verdicts, rivals))
        better.append(np.repeat(winners, len(losers)))
        worse.append(np.tile(losers, len(winners)))
        start += len(contest.verdicts)
    return np.concatenate(better), np.concatenate(worse)


def _spread_over(slope: np.ndarray, better: np.ndarray, worse: np.ndarray, size: int) -> np.ndarray:
    """The gradient by score, from the gradient by each pair's `worse - better`."""
    return np.bincount(worse, slope, size) - np.bincount(better, slope, size)
