"""On which days each user or item occurs, so that no run or reader has to scan the log for it."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from functools import partial

import numpy as np
import pyarrow as pa

from transforms.storage.manifest import Span
from transforms.storage.store import Store, Stored

_NEVER = np.iinfo(np.int32).max
_empty = partial(np.zeros, 0, np.int32)


@dataclass(frozen=True)
class Activity:
    """The identities that have events, in order, each with bounds on the days of those."""

    identity: np.ndarray = field(default_factory=_empty)
    first_day: np.ndarray = field(default_factory=_empty)
    last_day: np.ndarray = field(default_factory=_empty)

    @staticmethod
    def of(identity: np.ndarray, day: np.ndarray) -> "Activity":
        """From events. Identity -1 is nobody."""
        known = identity >= 0
        return Activity.merge([Activity(identity[known], day[known], day[known])])

    @staticmethod
    def merge(activities: Iterable["Activity"]) -> "Activity":
        parts = [vars(part).values() for part in (Activity(), *activities)]
        identity, first_day, last_day = map(np.concatenate, zip(*parts, strict=True))
        size = identity.max(initial=-1) + 1
        first, last = np.full(size, _NEVER, np.int32), np.full(size, -_NEVER, np.int32)
        np.minimum.at(first, identity, first_day)
        np.maximum.at(last, identity, last_day)
        found = np.flatnonzero(first <= last).astype(np.int32)
        return Activity(found, first[found], last[found])

    @staticmethod
    def read(store: Store, file: Stored) -> "Activity":
        return Activity(*(column.to_numpy() for column in store.read(file).columns))

    def table(self) -> pa.Table:
        return pa.table(vars(self))

    def within(self, since: int, until: int) -> "Activity":
        """Once the days before `since`, and those from `until` on, are gone."""
        first, last = np.maximum(self.first_day, since), np.minimum(self.last_day, until - 1)
        left = first <= last
        return Activity(self.identity[left], first[left], last[left])

    def spans_of(self, identities: np.ndarray, spans: Iterable[Span]) -> list[Span]:
        """The spans that may hold an event of one of these identities."""
        theirs = np.isin(self.identity, identities)
        first, last = np.sort(self.first_day[theirs]), np.sort(self.last_day[theirs])
        return [
            span
            for span in spans
            if np.searchsorted(first, span.last_day, "right")
            > np.searchsorted(last, span.first_day)
        ]
