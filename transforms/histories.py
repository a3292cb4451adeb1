"""Point-in-time histories: what each event's user had done strictly before it."""

from dataclasses import dataclass

import numpy as np

from transforms.arrays import first_of_run, run_starts, stable_order, windows
from transforms.pasts import Pasts


@dataclass(frozen=True)
class Histories:
    """Row r's history is `items[starts[r]:stops[r]]`. One user's rows share their items."""

    items: np.ndarray
    starts: np.ndarray
    stops: np.ndarray

    def take(self, rows: np.ndarray | slice) -> "Histories":
        """These rows' histories, holding only the items that they need."""
        starts, stops = self.starts[rows], self.stops[rows]
        order = stable_order(starts)
        reach = np.maximum.accumulate(stops[order])
        covered = np.maximum(starts[order], np.concatenate([[0], reach[:-1]]))
        splits, needed = windows(covered, np.maximum(reach, covered))
        moved = np.empty_like(starts)
        moved[order] = splits[:-1] - (covered - starts[order])
        return Histories(self.items[needed], moved, moved + (stops - starts))

    @staticmethod
    def concatenate(parts: list["Histories"]) -> "Histories":
        offsets = np.cumsum([0] + [len(part.items) for part in parts[:-1]])
        return Histories(
            np.concatenate([part.items for part in parts]),
            np.concatenate([part.starts + at for part, at in zip(parts, offsets, strict=True)]),
            np.concatenate([part.stops + at for part, at in zip(parts, offsets, strict=True)]),
        )


def point_in_time(
    user: np.ndarray, item: np.ndarray, time: np.ndarray, positive: np.ndarray, length: int
) -> tuple[Histories, np.ndarray]:
    """Each event's latest `length` positives, and whether its item was ever among its positives.

    Each user's events come in order of time. Events of one instant do not see each other, and
    user -1 is nobody, who has no past. An item's upper 32 bits may hold the event's type, which
    the histories carry and repeats ignore.
    """
    order = stable_order(user)  # In this order, the searches below read memory in turn.
    user, item, time, positive = user[order], item[order], time[order], positive[order]
    pasts = Pasts.of([{"user": user, "label": positive, "item": item, "time": time}])
    starts, stops = pasts.before(user, time)
    starts = np.maximum(starts, stops - length)
    repeat = _repeats(user, item.astype(np.int32), time, positive & (user >= 0))
    back = np.empty_like(order)
    back[order] = np.arange(len(order))
    return Histories(pasts.items, starts[back], stops[back]), repeat[back]


def _repeats(
    user: np.ndarray, item: np.ndarray, time: np.ndarray, positive: np.ndarray
) -> np.ndarray:
    """Takes events sorted by user and time."""
    order = stable_order(item)
    pair = np.cumsum(run_starts(item[order], user[order]))
    earlier = np.cumsum(positive[order]) - positive[order]
    repeat = np.empty(len(order), bool)
    repeat[order] = earlier[first_of_run(pair, time[order])] > earlier[first_of_run(pair)]
    return repeat
