"""Means with bootstrap confidence intervals."""

from collections.abc import Iterable

import numpy as np
from pydantic import BaseModel

RESAMPLES = 1000
FEWEST_GROUPS = 10  # With fewer, a bootstrap interval is far too narrow to be believed.


class Estimate(BaseModel):
    """A mean and its 95% interval, which is missing where there is too little data."""

    value: float
    low: float | None = None
    high: float | None = None


class Bootstrap:
    """Resamples whole groups, such as users, because one group's rows are not independent.

    Every estimate uses the same resamples.
    """

    def __init__(self, groups: np.ndarray, seed: int) -> None:
        names, self._group = np.unique(groups, return_inverse=True)
        self.groups = len(names)
        random = np.random.default_rng(seed)
        self._copies = np.empty((RESAMPLES, self.groups), np.float32)
        for copies in self._copies:
            drawn = random.integers(self.groups, size=self.groups)
            copies[:] = np.bincount(drawn, minlength=self.groups)

    def mean(self, values: np.ndarray) -> Estimate:
        """The mean of one value a row."""
        return self.means([values])[0]

    def means(
        self, columns: Iterable[np.ndarray], where: np.ndarray | None = None
    ) -> list[Estimate]:
        """Of several columns in one pass over the resamples. The mask `where` picks their rows."""
        rows = slice(None) if where is None else where
        group = self._group[rows]
        sizes = np.bincount(group, minlength=self.groups)
        sums = [np.bincount(group, values[rows], self.groups) for values in columns]
        means = [own.sum() / len(group) for own in sums]
        if np.count_nonzero(sizes) < FEWEST_GROUPS:
            return [Estimate(value=mean) for mean in means]
        totals = self._copies @ np.stack([sizes, *sums], 1).astype(np.float32)
        totals = totals[totals[:, 0] > 0]
        lows, highs = np.quantile(totals[:, 1:] / totals[:, :1], [0.025, 0.975], axis=0)
        return [
            Estimate(value=m, low=a, high=b) for m, a, b in zip(means, lows, highs, strict=True)
        ]
