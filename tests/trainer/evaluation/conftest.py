from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pytest

from transforms.columns import Bags, Interactions
from transforms.pasts import Pasts


@dataclass
class ArrayDataset:
    """The part of a data set that evaluation reads, answered by plain loops."""

    events: Interactions
    active: np.ndarray
    context_size: int = 0
    released_at: np.ndarray = np.nan
    attributes = pa.table({})
    event_types = ()
    timed = True

    def catalogue(self):
        return self

    def between(self, since, until):
        time = self.events.time
        return (time >= (since or 0)) & (time < (np.inf if until is None else until))

    def interactions(self, since=None, until=None):
        rows = self.between(since, until)
        return Interactions(**{name: c[rows] for name, c in vars(self.events).items()})

    def interaction_batches(self, since=None, until=None, users=None):
        events = vars(self.interactions(since, until))
        for rows in np.array_split(np.arange(len(events["item"])), 3):
            yield Interactions(**{name: column[rows] for name, column in events.items()})

    def user_pasts(self, users):
        return Pasts.of(map(vars, self.interaction_batches()))

    def contexts(self, since, until):
        """Each event's context is its item, so that a misaligned row shows."""
        items = self.events.item[self.between(since, until)]
        return Bags(np.arange(len(items) + 1), items, np.ones(len(items), "f"), self.context_size)

    def past(self, user, time):
        events = self.events
        return events.item[
            (events.user == user) & (user >= 0) & events.label & (events.time < time)
        ]


@pytest.fixture
def dataset_of():
    """From columns of positive events, in order of time."""

    def build(user, item, time, items, **columns):
        user, item, time = np.broadcast_arrays(user, item, time)
        given = {"user": user.astype("i4"), "item": item.astype("i4"), "time": time.astype("i8")}
        usual = {"reward": 1.0, "label": True, "repeat": False, "seed_item": -1, "session": 0}
        usual = {name: np.full(len(item), value) for name, value in (usual | {"event": 0}).items()}
        return ArrayDataset(Interactions(**usual | given | columns), np.ones(items, bool))

    return build


@pytest.fixture
def random_dataset():
    """Has baskets, repeats, skipped rows, anonymous events and withdrawn items."""

    def build(seed, events=600, users=12, items=60, context_size=0):
        random = np.random.default_rng(seed)
        columns = Interactions(
            user=random.integers(-1, users, events, np.int32),
            item=(items * random.random(events) ** 2).astype(np.int32),
            time=np.sort(random.integers(0, 50, events)),
            reward=np.ones(events, np.float32),
            label=random.random(events) < 0.8,
            repeat=np.zeros(events, bool),
            seed_item=np.full(events, -1, np.int32),
            session=np.zeros(events, np.int64),
            event=np.zeros(events, np.int32),
        )
        dataset = ArrayDataset(columns, random.random(items) < 0.9, context_size)
        for row, item in enumerate(columns.item):
            columns.repeat[row] = item in dataset.past(columns.user[row], columns.time[row])
        return dataset

    return build
