"""What was popular when, and what will be next.

Time is measured in events, so that the same constants fit a log of weeks and one of decades.
"""

from dataclasses import dataclass

import numpy as np

from trainer.inputs.pasts import Pasts
from trainer.inputs.timeline import Timeline
from transforms.dataset import Dataset

DAY = 86_400_000_000
PRIOR_COUNT = 0.3  # what every item starts with
NEIGHBOUR_WEIGHT = 0.4  # of a period's counts in the next period, and in the one before
OVERALL_SHARE = 0.15  # of all-time popularity in each period's
EVIDENCE = 5  # Recent counts well above this overrule the longer view.
PERSISTENCE = 0.75  # The power of a correction that is kept: part of any surge will pass.
LEAST_OPEN = 0.15  # However many users have an item, this share counts as still open to it.
NEWEST_SHARE = 0.04  # of the events, in which the rate of debuts is measured
NEW_ITEM_CAP = 0.5  # of the mean share, for an item without events
REWARD_QUANTILE = 0.999


def period_count(items: int) -> int:
    return int(np.clip((1 << 24) // max(items, 1), 4, 32))


def is_target(label: np.ndarray, repeat: np.ndarray, exclude_seen: bool) -> np.ndarray:
    return label & ~repeat if exclude_seen else label


@dataclass(frozen=True)
class Rewards:
    """Rewards are capped, so that one cannot swamp the rest, and scaled to a mean of 1."""

    cap: float
    mean: float

    @classmethod
    def of(cls, rewards: np.ndarray) -> "Rewards":
        if not (rewards > 0).any():
            return cls(np.inf, 1.0)
        cap = float(np.quantile(rewards[rewards > 0], REWARD_QUANTILE, method="lower"))
        return cls(cap, float(np.minimum(rewards, cap).mean()))

    def weights(self, rewards: np.ndarray) -> np.ndarray:
        return (np.minimum(rewards, self.cap) / self.mean).astype(np.float32)


class Popularity:
    """Counts of the targets before a time, from one pass over the events."""

    def __init__(
        self,
        dataset: Dataset,
        active: np.ndarray,
        users: int,
        until: int,
        exclude_seen: bool,
        pasts: Pasts | None,
    ) -> None:
        self._timeline, self._timed = Timeline(dataset), dataset.timed
        self._events = max(float(self._timeline.position(until)), 1.0)
        self._active, items = active, len(active)
        self._periods = period_count(items)
        latest = dataset.interactions(self._timeline.before(until, 200_000), until)
        self.rewards = Rewards.of(latest.reward[latest.label])
        self.item_counts, self.user_counts = (
            np.zeros(items, np.int64),
            np.zeros(users + 1, np.int64),
        )
        self._by_period = np.zeros((self._periods, items), np.float32)
        half_lives = self._half_lives(until)
        self._decayed = np.zeros((len(half_lives), items))
        self._settled = np.zeros(items, bool)
        self.seed_counts = np.zeros(items, np.int64)
        targets = np.zeros(self._periods, np.int64)
        for events in dataset.interaction_batches(until=until):
            rows = np.flatnonzero(is_target(events.label, events.repeat, exclude_seen))
            item, weight = events.item[rows], self.rewards.weights(events.reward[rows])
            np.add.at(self.item_counts, item, 1)
            seeds = events.seed_item[rows]
            np.add.at(self.seed_counts, seeds[seeds >= 0], 1)
            np.add.at(self.user_counts, events.user[rows], 1)
            period = self.period(events.time[rows]).astype(np.int64)
            targets += np.bincount(period, minlength=self._periods)
            np.add.at(self._by_period.reshape(-1), period * items + item, weight)
            age = self._events - self._timeline.position(events.time[rows])
            for decayed, half_life in zip(self._decayed, half_lives, strict=True):
                np.add.at(decayed, item, weight * np.exp2(-age / half_life))
            self._settled[item[age > NEWEST_SHARE * self._events]] = True
        self.user_counts = self.user_counts[:-1]  # The last counted the anonymous.
        # Where repeats do not count, an item competes only for the users who lack it. Its rate
        # among them is what ranks it, and a staple's plain count would understate that.
        self._open = np.ones((self._periods, 1), np.float32)
        if exclude_seen and pasts is not None:
            left = self._events * np.arange(self._periods, 0, -1) / self._periods
            edges = np.array([*(self._timeline.before(until, events) for events in left), until])
            had = (
                pasts.already_had(edges, items) / np.maximum(targets, 1, dtype=np.float32)[:, None]
            )
            self._open = np.maximum(1 - had, LEAST_OPEN)

    def period(self, time: np.ndarray) -> np.ndarray:
        """Which of the equally full periods each time falls in."""
        share = self._timeline.position(time) / self._events
        return np.minimum(share * self._periods, self._periods - 1).astype(np.int32)

    def log_by_period(self) -> np.ndarray:
        """[items, periods]: the logarithm of each item's smoothed share of each period."""
        periods = np.arange(self._periods)
        weight = NEIGHBOUR_WEIGHT if self._timed else 1.0  # Without times, all periods are alike.
        smooth = weight ** np.abs(periods[:, None] - periods).astype(np.float32)
        shares = self._by_period.T @ smooth
        shares *= (1 - OVERALL_SHARE) / np.maximum(shares.sum(0), 1e-9)
        shares += OVERALL_SHARE * self._overall()[:, None]
        shares /= self._open.T
        return np.log(shares, out=shares)

    def log_forecast(self) -> np.ndarray:
        """The logarithm of each item's expected share of the next events, relative to the mean.

        Each shorter half-life corrects the estimate as far as its counts can show it wrong (a
        Gamma-Poisson update), so best-sellers follow the last days and the tail the last months.
        """
        share = self._overall()
        for counts in self._decayed:
            share *= ((counts + EVIDENCE) / (counts.sum() * share + EVIDENCE)) ** PERSISTENCE
            share /= share.sum()
        # Items with no events yet divide the share that debuts have lately had (Good-Turing).
        new = self._active & (self.item_counts == 0)
        debuts = 1 + np.count_nonzero(~self._settled & (self.item_counts > 0))
        rate = debuts / max(NEWEST_SHARE * self.item_counts.sum(), 1) / max(new.sum(), 1)
        share[new] = np.maximum(share[new], min(rate, NEW_ITEM_CAP / len(share)))
        return np.log(share * len(share) / self._open[-1]).astype(np.float32)

    def _overall(self) -> np.ndarray:
        counts = self._by_period.sum(0, dtype=np.float64) + PRIOR_COUNT
        return counts / counts.sum()

    def _half_lives(self, until: int) -> list[float]:
        """In events, each a quarter of the last: three, and more while they span four days."""
        if not self._timed:
            return []
        lives = [share * self._events for share in (0.24, 0.06, 0.015)]
        while lives[-1] > 4000 and until - self._timeline.before(until, lives[-1] / 4) > 4 * DAY:
            lives.append(lives[-1] / 4)
        return lives
