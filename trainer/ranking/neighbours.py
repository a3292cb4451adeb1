"""Keeps the table of neighbours up to date as training moves through the log."""

import numpy as np

from transforms.arrays import windows
from transforms.cooccurrence.neighbours import CloseInTime, Neighbours, reach, width
from transforms.cooccurrence.stored import StoredNeighbours
from transforms.dataset import Dataset
from transforms.pasts import Pasts
from transforms.storage.arrays import Arrays


class NeighbourCounts:
    """The pairs among the events before `until`."""

    def __init__(
        self, dataset: Dataset, pasts: Pasts, items: int, state: Arrays, first: int
    ) -> None:
        """Starts from a checkpoint's `state`, or else from what the Beam job counted.

        `first` is the earliest time for which the table is wanted.
        """
        self._dataset, self._pasts = dataset, pasts
        self._reach = reach(sum(day.examples for day in dataset.days))
        if state:
            self.until, table = int(state["until"]), table_in(state)
        elif (stored := StoredNeighbours.usable(dataset)) and stored.until <= first:
            self.until, table = stored.until, stored.load(dataset.store.root)
        else:
            self.until, table = dataset.days[0].first_time, Neighbours.empty(items, width(items))
        self.table = table.grown(items)

    def advance(self, until: int) -> None:
        if until <= self.until:
            return
        events, pasts = self._dataset.interactions(self.until, until), self._pasts
        users = np.unique(events.user[events.label & (events.user >= 0)])
        (starts, middles), (_, stops) = (pasts.before(users, t) for t in (self.until, until))
        splits, at = windows(np.maximum(starts, middles - self._reach), stops)
        user, none = np.repeat(users, np.diff(splits)), np.full(len(at), -1, np.int32)
        by_user = (user, pasts.items[at], pasts.times[at], none)
        # Pasts hold no seed items, so the events that have one come again, as nobody's.
        seeded = events.label & (events.seed_item >= 0)
        nobody = np.full(seeded.sum(), -1)
        by_seed = (nobody, events.item[seeded], events.time[seeded], events.seed_item[seeded])
        items, kept = self.table.items.shape
        rule = CloseInTime(items, kept, self._reach, since=self.until)
        self.table.add(rule, *map(np.concatenate, zip(by_user, by_seed, strict=True)))
        self.until = until

    def state(self) -> Arrays:
        return vars(self.table) | {"until": np.array(self.until)}


def table_in(state: Arrays) -> Neighbours:
    return Neighbours(state["items"], state["counts"], state["totals"])
