"""Every user's past, in memory. Imports no TensorFlow."""

import numpy as np

from transforms.arrays import stable_order
from transforms.dataset import Dataset


class Pasts:
    """The positive events of all users, or of `users`: user by user, and each one's oldest first.

    User u's are `splits[u]:splits[u + 1]`. `types` is None for a log without event types.
    """

    def __init__(self, dataset: Dataset, users: np.ndarray | None = None) -> None:
        kinds = {"user": "i4", "item": "i4", "time": "i8", "repeat": "?"}
        kinds |= {"event": "i4"} if dataset.event_types else {}
        parts = {name: [np.zeros(0, kind)] for name, kind in kinds.items()}
        for events in dataset.interaction_batches(users=users):
            kept = events.label & (events.user >= 0)
            for name, column in parts.items():
                column.append(getattr(events, name)[kept])
        user = np.concatenate(parts.pop("user"))
        order = stable_order(user)
        columns = {name: np.concatenate(parts.pop(name))[order] for name in list(parts)}
        self.items, self.times, self.repeat = (columns[n] for n in ("item", "time", "repeat"))
        self.types = columns.get("event")
        self.splits = np.append(0, np.cumsum(np.bincount(user))).astype(np.int32)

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
