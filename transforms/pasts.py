"""A user's past: the items that they chose, oldest first, strictly before some time.

The shards' histories, training, evaluation, the export and requests all take it from here.
"""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Self

import numpy as np

from transforms.arrays import stable_order
from transforms.storage.arrays import Arrays

LONG_AGO = -(1 << 62)


@dataclass(frozen=True)
class Pasts:
    """User u's events are `splits[u]:splits[u + 1]` of each column.

    Events before `since` have no times, so nobody may ask what came before one of them.
    """

    splits: np.ndarray
    columns: Arrays  # `item` and `time`, and any others that were given
    since: int = LONG_AGO

    @classmethod
    def of(cls, batches: Iterable[Arrays]) -> Self:
        """From at least one batch of events with a `user` and a `label`, in order of time.

        Nobody, who is user -1, has no past. Nor is an item that was skipped part of one.
        """
        parts: dict[str, list[np.ndarray]] = {}
        for events in batches:
            kept = events["label"] & (events["user"] >= 0)
            for name in events.keys() - {"label"}:
                parts.setdefault(name, []).append(events[name][kept])
        user = np.concatenate(parts.pop("user"))
        order = stable_order(user)
        columns = {name: np.concatenate(parts.pop(name))[order] for name in list(parts)}
        return cls(_splits(np.bincount(user)), columns)

    @property
    def items(self) -> np.ndarray:
        return self.columns["item"]

    @property
    def times(self) -> np.ndarray:
        return self.columns["time"]

    @property
    def repeat(self) -> np.ndarray:
        return self.columns["repeat"]

    @property
    def types(self) -> np.ndarray | None:
        """None for a log without event types."""
        return self.columns.get("event")

    def owners(self) -> np.ndarray:
        """The user of each event."""
        return np.repeat(np.arange(len(self.splits) - 1, dtype=np.int32), np.diff(self.splits))

    def whole(self, users: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Where each user's events start and stop."""
        return self.splits.take(users, mode="clip"), self.splits.take(users + 1, mode="clip")

    def before(self, users: np.ndarray, times: np.ndarray | int) -> tuple[np.ndarray, np.ndarray]:
        """Where each user's events strictly before the time start and stop."""
        starts, ends = self.whole(users)
        stops, longest = starts.copy(), int((ends - starts).max(initial=0))
        for power in reversed(range(longest.bit_length())):  # A binary search.
            last = stops + ((1 << power) - 1)
            is_earlier = (last < ends) & (self.times.take(last, mode="clip") < times)
            stops += is_earlier.astype(stops.dtype) << power
        return starts, stops

    def until(self, time: int) -> Arrays:
        """The events before `time`, without their times, for a checkpoint to keep."""
        starts, stops = self.before(np.arange(len(self.splits) - 1), time)
        kept = self.times < time
        earlier = {name: column[kept] for name, column in self.columns.items() if name != "time"}
        return earlier | {"lengths": stops - starts}

    def after(self, earlier: Arrays, time: int) -> Self:
        """With each user's events following those that `until` gave for this time."""
        before, own = earlier["lengths"], np.diff(self.splits)
        lengths = np.zeros((max(len(before), len(own)), 2), np.int64)
        lengths[: len(before), 0], lengths[: len(own), 1] = before, own
        is_own = np.repeat(np.tile([False, True], len(lengths)), lengths.ravel())
        columns = {}
        for name, column in self.columns.items():
            columns[name] = np.empty(len(is_own), column.dtype)
            columns[name][~is_own], columns[name][is_own] = earlier.get(name, LONG_AGO), column
        return type(self)(_splits(lengths.sum(1)), columns, time)


def _splits(lengths: np.ndarray) -> np.ndarray:
    return np.append(0, np.cumsum(lengths)).astype(np.int32)
