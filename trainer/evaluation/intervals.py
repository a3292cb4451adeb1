"""Means with bootstrap confidence intervals."""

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

    def mean(self, values: np.ndarray, where: np.ndarray | None = None) -> Estimate:
        """The mean of one value a row, over all rows or those that the mask `where` picks."""
        rows = slice(None) if where is None else where
        group, values = self._group[rows], values[rows].astype(float)
        sums = np.bincount(group, values, self.groups)
        sizes = np.bincount(group, minlength=self.groups)
        if np.count_nonzero(sizes) < FEWEST_GROUPS:
            return Estimate(value=values.mean())
        totals, counts = (self._copies @ np.stack([sums, sizes], 1).astype(np.float32)).T
        low, high = np.quantile(totals[counts > 0] / counts[counts > 0], [0.025, 0.975])
        return Estimate(value=values.mean(), low=low, high=high)
