"""Each item's popularity in each period of the log, which the loss is given."""

from functools import cache

import numpy as np

from trainer.trend.counts import Counts
from transforms.arrays import windows
from transforms.pasts import Pasts

NEIGHBOUR_WEIGHT = 0.4  # of a period's counts in the next period, and in the one before
OVERALL_SHARE = 0.15  # of all-time popularity in each period's
LEAST_OPEN = 0.15  # However many users have an item, this share counts as still open to it.
SAMPLED_EVENTS = 500_000  # That share is taken from a sample of users with about so many events.


class Periods:
    """Where repeats do not count, an item competes only for the users who lack it.

    Its rate among them is what ranks it, and a staple's plain count would understate that. `pasts`
    is None where repeats count.
    """

    def __init__(self, counts: Counts, pasts: Pasts | None) -> None:
        self._counts, self._pasts = counts, pasts
        self._length = counts.timeline.events / len(counts.by_period)
        self.open_share = cache(self._open_share)

    def log_shares(self, wanted: np.ndarray) -> np.ndarray:
        """[items, periods]: the logarithm of each item's smoothed share of the `wanted` ones."""
        counts = self._counts
        periods = np.arange(len(counts.by_period))
        weight = NEIGHBOUR_WEIGHT if counts.dataset.timed else 1.0  # Without times, all are alike.
        smooth = weight ** np.abs(periods[:, None] - periods).astype(np.float32)
        shares = counts.by_period.T @ smooth
        shares *= (1 - OVERALL_SHARE) / np.maximum(shares.sum(0), 1e-9)
        shares += OVERALL_SHARE * counts.shares()[:, None].astype(np.float32)
        for period in wanted.tolist():
            end = counts.timeline.time((period + 1) * self._length)
            shares[:, period] /= self.open_share(min(end, counts.until))
        return np.log(shares, out=shares)

    def _open_share(self, until: int) -> np.ndarray | float:
        """Of a period's first-time events up to `until`, the share by users who lacked each item.

        An item first had within the period counts as had for half of it.
        """
        if (pasts := self._pasts) is None:
            return 1.0
        users = np.arange(len(pasts.splits) - 1)
        since = max(self._counts.timeline.before(until, self._length), pasts.since)
        (starts, middles), (_, stops) = (pasts.before(users, time) for time in (since, until))
        active = np.flatnonzero(stops > middles)
        active = active[:: 1 + (stops - starts)[active].sum() // SAMPLED_EVENTS]
        starts, middles, stops = starts[active], middles[active], stops[active]
        splits, recent = windows(middles, stops)
        activity = np.diff(np.append(0, np.cumsum(~pasts.repeat[recent]))[splits])

        def had(first: np.ndarray, last: np.ndarray) -> np.ndarray:
            at = windows(first, last)[1]
            weights = np.repeat(activity, last - first) * ~pasts.repeat[at]
            return np.bincount(pasts.items[at], weights, len(self._counts.targets))

        closed = (had(starts, middles) + had(middles, stops) / 2) / max(activity.sum(), 1)
        return np.maximum(1 - closed, LEAST_OPEN).astype(np.float32)
