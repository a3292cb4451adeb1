"""How much of the exact answer a search finds, and how sure that figure is."""

import numpy as np

STANDARD_ERRORS = 2.5
"""Tuning leaves this margin, so that the recall holds for other queries too."""


def recalls(scores: np.ndarray, true_scores: np.ndarray) -> np.ndarray:
    """Each row's share of `true_scores` [Q, n], best first. By score, so that ties are equal."""
    rounding = 1e-5 * (1 + np.abs(true_scores[:, [0, -1]]))
    high, low = true_scores[:, :1] + rounding[:, :1], true_scores[:, -1:] - rounding[:, 1:]
    return np.minimum(((scores <= high) & (scores >= low)).sum(1) / true_scores.shape[1], 1)


def is_among(items: np.ndarray, others: np.ndarray) -> np.ndarray:
    """[Q, n]: whether each item is in its own row of `others` [Q, ?]."""
    marks = np.zeros(max(items.max(initial=0), others.max(initial=0)) + 2, bool)  # -1 is the last.
    found = np.empty(items.shape, bool)
    for row, own, among in zip(items, others, found, strict=True):
        marks[own] = True
        among[:], marks[own] = marks[row], False
    return found


def standard_error(values: np.ndarray) -> float:
    return float(values.std() / len(values) ** 0.5)


def assured(found: np.ndarray) -> float:
    """The mean recall, less the margin."""
    return float(found.mean()) - STANDARD_ERRORS * standard_error(found)
