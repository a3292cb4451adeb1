"""Time measured in events."""

import numpy as np

from transforms.dataset import Dataset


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
