from dataclasses import dataclass
from types import SimpleNamespace

import numpy as np
import pytest

from transforms.columns import Bags, Interactions


@dataclass
class ArrayDataset:
    """The part of a data set that evaluation reads, answered by plain loops."""

    events: Interactions
    active: np.ndarray
    context_size: int = 0

    def catalogue(self):
        return SimpleNamespace(active=self.active)

    def between(self, since, until):
        time = self.events.time
        return (time >= (since or 0)) & (time < (np.inf if until is None else until))

    def interactions(self, since=None, until=None):
        rows = self.between(since, until)
        return Interactions(**{name: c[rows] for name, c in vars(self.events).items()})

    def interaction_batches(self, since=None, until=None):
        events = vars(self.interactions(since, until))
        for rows in np.array_split(np.arange(len(events["item"])), 3):
            yield Interactions(**{name: column[rows] for name, column in events.items()})

    def contexts(self, since, until):
        """Each event's context is its item, so that a misaligned row shows."""
        items = self.events.item[self.between(since, until)]
        return Bags(np.arange(len(items) + 1), items, np.ones(len(items), "f"), self.context_size)

    def past(self, user, time):
        events = self.events
        return events.item[
            (events.user == user) & (user >= 0) & events.label & (events.time < time)
        ]

    def pasts(self, users, times):
        pasts = [self.past(user, time) for user, time in zip(users, times, strict=True)]
        return np.cumsum([0, *map(len, pasts)]), np.concatenate(pasts)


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
