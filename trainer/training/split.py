"""Which of its new events an update holds back until the gate's trial is done.

The trial must follow some of the update's learning, or it would test the model that the update
started from. It is cut by count, so it does not matter where midnight falls.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np

from trainer.inputs.queries import is_target
from transforms.dataset import Dataset

TRIAL_SHARE = 0.25  # of a day's events
TRIAL_USERS = 100  # The trial reaches further back for so many, or for half of an update's users.


@dataclass(frozen=True)
class TrialSplit:
    times: np.ndarray  # of the new events that the model is asked to predict, in order
    held_from: int
    is_widened: bool = False  # whether it holds more than its share, to take in more users

    @classmethod
    def of(cls, times: np.ndarray, users: np.ndarray, day_share: float, end: int) -> Self:
        """`day_share` is the share of these events that one day has. A user of -1 is nobody."""
        if not len(times) or times[0] == times[-1]:  # None of them follows any learning.
            return cls(times, end)
        by_count = times[int(len(times) * (1 - TRIAL_SHARE * day_share))]

        askers = np.where(users >= 0, users, -1 - np.arange(len(users)))
        from_the_end = np.sort(np.unique(askers[::-1], return_index=True)[1])
        wanted = min(TRIAL_USERS, len(from_the_end) // 2)
        by_users = times[-1 - from_the_end[max(wanted - 1, 0)]]

        second_instant = times[np.searchsorted(times, times[0], "right")]
        held_from = max(min(by_count, by_users), second_instant)
        return cls(times, int(held_from), bool(held_from < by_count))

    def share(self, since: int, until: int) -> float:
        """Of the new events, those in this stretch."""
        first, last = np.searchsorted(self.times, [since, until])
        return (last - first) / max(len(self.times), 1)


def trial_split(dataset: Dataset, since: int, end: int, exclude_seen: bool) -> TrialSplit:
    events = dataset.interactions(since, end)
    asked = is_target(events.label, events.reward, events.repeat, exclude_seen)
    asked &= dataset.catalogue().active[events.item]
    days = [day.examples for day in dataset.days if day.last_time >= since]
    day_share = min(max(days, default=0) / max(len(events.time), 1), 1)
    return TrialSplit.of(events.time[asked], events.user[asked], day_share, end)
