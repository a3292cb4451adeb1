"""Running counts of the events before a time, which only moves forward.

Time is measured in events, so that the same constants fit a log of weeks and one of decades.
"""

import numpy as np

from trainer.inputs.queries import Rewards, is_target
from transforms.columns import Interactions
from transforms.dataset import Dataset
from transforms.storage.arrays import Arrays

MINUTE = 60_000_000
HALF_LIVES = 6
LONGEST_SHARE = 0.24  # of the log: the longest half-life
SHORTEST = (60, 10 * MINUTE)  # The shortest spans at least so many events, and so much time.
PRIOR_COUNT = 0.3  # what every item starts with
REWARDS_SAMPLED = 200_000
_RUNNING = (
    *("targets", "item_examples", "user_examples", "positives", "repeats"),
    *("met", "first_time", "decayed"),
)


class Timeline:
    """Converts between a time and the number of events before it."""

    def __init__(self, dataset: Dataset) -> None:
        ends = np.cumsum([day.examples for day in dataset.days])
        self._times = np.ravel([(day.first_time, day.last_time + 1) for day in dataset.days])
        self._positions = np.column_stack([np.append(0, ends[:-1]), ends]).ravel()
        self.events = int(ends[-1])

    def position(self, time: np.ndarray | int) -> np.ndarray:
        return np.interp(time, self._times, self._positions)

    def time(self, position: np.ndarray | float) -> int:
        return int(np.interp(position, self._positions, self._times))

    def before(self, time: int, events: float) -> int:
        """The time that lies about `events` events before `time`."""
        return self.time(self.position(time) - events)

    def usual_events_in(self, duration: int) -> float:
        """How many events fall in so many microseconds, at the pace of the log's newer half."""
        end = self._times[-1]
        return duration * self.events / 2 / max(end - self.before(end, self.events / 2), 1)


def period_count(items: int) -> int:
    return int(np.clip((1 << 24) // max(items, 1), 4, 32))


class Counts:
    """Arrays by item, except `user_examples`. Targets are counted by their reward."""

    def __init__(self, dataset: Dataset, items: int, users: int, exclude_seen: bool) -> None:
        self.dataset, self.timeline, self._exclude_seen = dataset, Timeline(dataset), exclude_seen
        self.until, events = dataset.days[0].first_time, self.timeline.events
        held_out = dataset.validation_from
        latest = dataset.interactions(self.timeline.before(held_out, REWARDS_SAMPLED), held_out)
        self.rewards = Rewards.of(latest.reward[latest.label])
        shortest = max(SHORTEST[0], self.timeline.usual_events_in(SHORTEST[1]))
        longest = LONGEST_SHARE * events
        self.half_lives = np.geomspace(longest, min(shortest, longest), HALF_LIVES)

        self.targets = np.zeros(items, np.int64)
        self.item_examples = np.zeros(items, np.int64)  # those in which an item is learned
        self.user_examples = np.zeros(users, np.int64)
        self.positives, self.repeats = np.zeros((2, items), np.int64)
        self.met = np.zeros(items, bool)  # in any role
        self.first_time = np.full(items, np.nan)
        self.decayed = np.zeros((HALF_LIVES, items))
        self.by_period = np.zeros((period_count(items), items), np.float32)

    def advance(self, until: int) -> None:
        """Counts the events from where it stopped up to `until`."""
        now = self.timeline.position(until)
        self.decayed *= self._left_after(now - self.timeline.position(self.until))
        for events in self.dataset.interaction_batches(self.until, until):
            self._count(events, now)
        self.until = until

    def state(self) -> Arrays:
        arrays = {name: getattr(self, name).copy() for name in (*_RUNNING, "by_period")}
        return arrays | {"period_ends": self._period_ends()}

    def restore(self, state: Arrays, until: int) -> None:
        """Goes on from the `state` at `until`, in a log that may since have grown.

        Its periods are then longer. Each old one is shared among those that it overlaps.
        """
        self.until = until
        for name in _RUNNING:
            getattr(self, name)[..., : state[name].shape[-1]] = state[name]
        ends, old = state["period_ends"], state["by_period"]
        starts = np.append(0, ends[:-1])
        passed = (self._period_ends()[:, None] - starts) / np.maximum(ends - starts, 1e-9)
        shares = np.diff(passed.clip(0, 1), axis=0, prepend=0)
        self.by_period[:, : old.shape[1]] = shares.astype(np.float32) @ old

    def period(self, time: np.ndarray | int) -> np.ndarray:
        """Which of the log's equally full periods each time falls in."""
        share, periods = self.timeline.position(time) / self.timeline.events, len(self.by_period)
        return np.minimum(share * periods, periods - 1).astype(np.int32)

    def totals(self) -> np.ndarray:
        return self.by_period.sum(0, dtype=np.float64)

    def shares(self) -> np.ndarray:
        """Each item's smoothed share of all targets so far."""
        counts = self.totals() + PRIOR_COUNT
        return counts / counts.sum()

    def _period_ends(self) -> np.ndarray:
        """In events, as far as they are counted."""
        ends = np.linspace(0, self.timeline.events, len(self.by_period) + 1)[1:]
        return np.minimum(ends, self.timeline.position(self.until))

    def _count(self, events: Interactions, now: np.ndarray) -> None:
        self.met[events.item] = self.met[events.seed_item[events.seed_item >= 0]] = True
        positive = events.label
        np.add.at(self.positives, events.item[positive], 1)
        np.add.at(self.repeats, events.item[positive & events.repeat], 1)
        np.fmin.at(self.first_time, events.item[positive], events.time[positive].astype(float))
        target = is_target(positive, events.reward, events.repeat, self._exclude_seen)
        rows = np.flatnonzero(target)
        item, user, seed = events.item[rows], events.user[rows], events.seed_item[rows]
        # An event without a reward is no target, but its item is learned from the histories.
        unrewarded = events.item[positive & (events.reward == 0)]
        np.add.at(self.targets, item, 1)
        np.add.at(self.item_examples, np.concatenate([item, seed[seed >= 0], unrewarded]), 1)
        np.add.at(self.user_examples, user[user >= 0], 1)

        time, weight = events.time[rows], self.rewards.weights(events.reward[rows])
        cell = self.period(time).astype(np.int64) * len(self.targets) + item
        np.add.at(self.by_period.reshape(-1), cell, weight)
        left = self._left_after(now - self.timeline.position(time))
        for decayed, share in zip(self.decayed, left, strict=True):
            np.add.at(decayed, item, weight * share)

    def _left_after(self, events: np.ndarray) -> np.ndarray:
        """[half-lives, ?]. It stops short of denormal numbers, which are slow."""
        return np.exp2(-np.minimum(events / self.half_lives[:, None], 60))
