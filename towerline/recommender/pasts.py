"""Users' pasts, read from the data set, in the form in which a request carries them."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from configs.sections.serving import MAX_WIDTH
from transforms.arrays import positions_in, stable_order
from transforms.dataset import Dataset

CELLS_PER_CALL = 200_000


class Past(NamedTuple):
    """Oldest first. An event's type is "" where it is not known."""

    items: list[str]
    events: list[str]

    def then(self, later: "Past") -> "Past":
        return Past(*((old + new)[-MAX_WIDTH:] for old, new in zip(self, later, strict=True)))


class StoredPasts:
    """One read of the log serves all of `users`. An unknown user has an empty past."""

    def __init__(self, dataset: Dataset, users: Sequence[str]) -> None:
        asked = pa.array([user or None for user in users], pa.string())  # Erased users are "".
        identities = positions_in(asked, dataset.ids("users"))
        events = dataset.interactions(users=identities[identities >= 0])
        rows = np.flatnonzero(events.label)
        rows = rows[stable_order(events.user[rows])]
        self._stops = np.searchsorted(events.user[rows], identities, "right")
        starts = np.searchsorted(events.user[rows], identities)
        self._starts = np.maximum(starts, self._stops - MAX_WIDTH)
        self._items, self._events = events.item[rows], events.event[rows]
        self._item_ids = dataset.ids("items")
        self._event_types = np.array(dataset.event_types or [""], object)
        self.lengths = self._stops - self._starts

    def __getitem__(self, row: int) -> Past:
        own = slice(self._starts[row], self._stops[row])
        items = self._item_ids.take(self._items[own]).to_pylist()
        return Past(items, self._event_types[self._events[own]].tolist())


def calls(widths: np.ndarray) -> Iterator[range]:
    """Runs of rows, each of which makes a request of bounded size once it is padded."""
    start, widest = 0, 0
    for row, width in enumerate(widths.tolist()):
        widest = max(widest, width)
        if row > start and (row + 1 - start) * widest > CELLS_PER_CALL:
            yield range(start, row)
            start, widest = row, width
    if len(widths):
        yield range(start, len(widths))
