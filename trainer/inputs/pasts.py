"""Every user's past, in memory. Imports no TensorFlow."""

from typing import Self

import numpy as np

from trainer.training.checkpoint.archive import Arrays
from trainer.training.checkpoint.settled import Settled
from transforms.arrays import stable_order
from transforms.dataset import Dataset

LONG_AGO = -(1 << 62)


class Pasts:
    """The positive events of all users, or of `users`: user by user, and each one's oldest first.

    User u's are `splits[u]:splits[u + 1]`. `types` is None for a log without event types.

    The log is read from `since` on. Any `earlier` events are as the method `until` gave them. They
    have no times, so nobody may ask what came before one of them.
    """

    def __init__(
        self,
        dataset: Dataset,
        users: np.ndarray | None = None,
        since: int = LONG_AGO,
        earlier: Arrays | None = None,
    ) -> None:
        kinds = {"user": "i4", "item": "i4", "time": "i8", "repeat": "?"}
        kinds |= {"event": "i4"} if dataset.event_types else {}
        parts = {name: [np.zeros(0, kind)] for name, kind in kinds.items()}
        for events in dataset.interaction_batches(since, None, users):
            kept = events.label & (events.user >= 0)
            for name, column in parts.items():
                column.append(getattr(events, name)[kept])
        user = np.concatenate(parts.pop("user"))
        order, lengths = stable_order(user), np.bincount(user)
        columns = {name: np.concatenate(parts.pop(name))[order] for name in list(parts)}
        if earlier:
            columns, lengths = _joined(earlier, columns, lengths)
        self.items, self.times, self.repeat = (columns[n] for n in ("item", "time", "repeat"))
        self.types, self.since = columns.get("event"), since
        self.splits = np.append(0, np.cumsum(lengths)).astype(np.int32)

    @classmethod
    def after(cls, settled: Settled | None, dataset: Dataset) -> Self:
        """Of all users, reading only the days that are not settled."""
        return cls(dataset, None, settled.until, settled.pasts) if settled else cls(dataset)

    def until(self, time: int) -> Arrays:
        """The events before `time`, without their times."""
        starts, stops = self.before(np.arange(len(self.splits) - 1), time)
        columns = {"item": self.items, "repeat": self.repeat, "event": self.types}
        kept = self.times < time
        earlier = {name: column[kept] for name, column in columns.items() if column is not None}
        return earlier | {"lengths": stops - starts}

    def before(self, users: np.ndarray, times: np.ndarray | int) -> tuple[np.ndarray, np.ndarray]:
        """Where each user's events strictly before the time start and stop. -1 has none."""
        starts, high = (self.splits.take(at, mode="clip") for at in (users, users + 1))
        stops = starts
        for _ in range(int((high - starts).max(initial=0)).bit_length()):  # A binary search.
            middle = stops + (high - stops) // 2
            earlier = (middle < high) & (self.times.take(middle, mode="clip") < times)
            stops, high = np.where(earlier, middle + 1, stops), np.where(earlier, high, middle)
        return starts, stops

    def owners(self) -> np.ndarray:
        """The user of each event."""
        return np.repeat(np.arange(len(self.splits) - 1, dtype=np.int32), np.diff(self.splits))


def _joined(earlier: Arrays, later: Arrays, lengths: np.ndarray) -> tuple[Arrays, np.ndarray]:
    """The columns with each user's `later` events after their `earlier` ones, and the lengths."""
    both = np.zeros((max(len(earlier["lengths"]), len(lengths)), 2), np.int64)
    both[: len(earlier["lengths"]), 0], both[: len(lengths), 1] = earlier["lengths"], lengths
    is_later = np.repeat(np.tile([False, True], len(both)), both.ravel())
    columns = {name: np.empty(len(is_later), column.dtype) for name, column in later.items()}
    for name, column in columns.items():
        column[~is_later], column[is_later] = earlier.get(name, LONG_AGO), later[name]
    return columns, both.sum(1)
