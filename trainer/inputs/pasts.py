"""When each user first had each item."""

from itertools import pairwise

import numpy as np
import pyarrow as pa

from trainer.inputs.batch import Lists
from trainer.inputs.timeline import Timeline
from trainer.model.encoders import PAST_ITEMS
from transforms.arrays import ByUser
from transforms.dataset import Dataset

RECALLED_EVENTS = 20_000_000  # Only the log's latest events are read, which bounds the memory.


class Pasts:
    def __init__(self, dataset: Dataset) -> None:
        since = Timeline(dataset).before(dataset.days[-1].last_time, RECALLED_EVENTS)
        parts = [(np.zeros(0, np.int32), np.zeros(0, np.int32), np.zeros(0, np.int64))]
        for events in dataset.interaction_batches(since):
            first = events.label & ~events.repeat & (events.user >= 0)
            parts.append((events.user[first], events.item[first], events.time[first]))
        user, item, time = map(np.concatenate, zip(*parts, strict=True))
        by_time = np.argsort(time, kind="stable")
        self._user, self._item, self._time = user[by_time], item[by_time], time[by_time]
        self._by_user = ByUser(self._user, self._time)
        self._item_by_user = pa.array(self._item[self._by_user.order])

    def before(self, user: np.ndarray, time: np.ndarray) -> Lists:
        """The distinct items that each user had strictly before the time, oldest first."""
        starts, stops = self._by_user.before(user, time)
        sizes = np.minimum(stops - starts, PAST_ITEMS)
        views = pa.LargeListViewArray.from_arrays(stops - sizes, sizes, self._item_by_user)
        return Lists(np.append(0, np.cumsum(sizes)).astype(np.int32), views.flatten().to_numpy())

    def already_had(self, edges: np.ndarray, items: int) -> np.ndarray:
        """[periods, items]: how many of a period's first-time events came from an item's owners.

        An item first had within the period counts as had for half of it.
        """
        cuts = np.searchsorted(self._time, edges)
        users = self._user.max(initial=0) + 1
        had = np.zeros((len(edges) - 1, items), np.float32)
        for period, (start, stop) in enumerate(pairwise(cuts)):
            activity = np.bincount(self._user[start:stop], minlength=users)
            weights = activity.astype(float)[self._user[:stop]]
            weights[start:] /= 2
            had[period] = np.bincount(self._item[:stop], weights, items)
        return had
