"""The log before the held-out events: what was popular in it, and which settings suit it."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from trainer.inputs.queries import Queries
from trainer.ops.top import best
from trainer.ranking.exact import Lister, Scored, distinct, ranks_in
from trainer.records.snapshot import Snapshot
from trainer.trend.counts import Timeline
from transforms.dataset import Dataset
from transforms.pasts import Pasts

EVENTS_A_QUERY, LATEST_EVENTS = 500, (1_000_000, 10_000_000)  # at least, and at most
DAY = 86_400e6
HALF_LIVES = (180, 720, 30, 7, 3, 1, 1 / 4, 1 / 24, 1 / 96)  # Days. The first wins a tie.
FORGOTTEN = 30  # half-lives
VALIDATION_SHARE = 0.2  # at most
VALIDATION_EVENTS = 500  # at least, as far as that share allows
_COLUMNS = {"user": "i4", "item": "i4", "time": "i8", "seed_item": "i4", "repeat": "?"}


@dataclass(frozen=True)
class TrainingLog:
    """Counts of all the positive events before `until`, and the latest of them in full."""

    until: int
    counts: np.ndarray  # [items]
    user: np.ndarray
    item: np.ndarray
    time: np.ndarray
    seed_item: np.ndarray
    repeat: np.ndarray

    @classmethod
    def read(cls, dataset: Dataset, until: int, items: int, since: int | None = None) -> Self:
        parts = [[np.zeros(0, kind) for kind in _COLUMNS.values()]]
        for events in dataset.interaction_batches(since, until):
            parts.append([getattr(events, name)[events.label] for name in _COLUMNS])
        joined = [np.concatenate(pieces) for pieces in zip(*parts, strict=True)]
        order = np.argsort(joined[2], kind="stable")  # A large day comes cut by user.
        counts = np.bincount(joined[1], minlength=items)
        return cls(until, counts, *(column[order] for column in joined))

    @classmethod
    def before(cls, snapshot: Snapshot, dataset: Dataset, items: int) -> Self:
        """With as many events as suit the snapshot's queries, however long the log is."""
        until, counts = snapshot.since, snapshot.item_events
        wanted = np.clip(EVENTS_A_QUERY * len(snapshot.queries), *LATEST_EVENTS)
        if counts is None:  # An earlier release did not store them.
            counts = cls.read(dataset, until, items).counts
        if counts.sum() <= wanted:
            return cls.read(dataset, until, items)
        timeline = Timeline(dataset)
        since = timeline.before(until, timeline.position(until) * wanted / counts.sum())
        log = cls.read(dataset, until, items, since)
        return replace(log, counts=np.maximum(log.counts, np.pad(counts, (0, items - len(counts)))))

    def without_last(self, span: int) -> Self:
        """The log as it stood about `span` microseconds earlier."""
        size = len(self.time)
        cut = min(int(np.searchsorted(self.time, self.until - span)), size - VALIDATION_EVENTS)
        until = int(self.time[max(cut, int(size * (1 - VALIDATION_SHARE)))]) if size else self.until
        kept = np.searchsorted(self.time, until)
        counts = self.counts - np.bincount(self.item[kept:], minlength=len(self.counts))
        columns = {name: getattr(self, name)[:kept] for name in _COLUMNS}
        return replace(self, until=until, counts=counts, **columns)

    def pasts(self) -> Pasts:
        chosen = np.ones(len(self.item), bool)
        return Pasts.of(
            [{"user": self.user, "label": chosen, "item": self.item, "time": self.time}]
        )

    def head(self) -> np.ndarray:
        """Marks the most popular items, which together have half of the events."""
        order = np.argsort(-self.counts, kind="stable")
        before = np.cumsum(self.counts[order]) - self.counts[order]
        head = np.zeros(len(order), bool)
        head[order] = before < self.counts.sum() / 2
        return head

    def recent_counts(self, half_life: float) -> np.ndarray:
        """Each item's events, where an event's weight halves with every `half_life` days of age."""
        now = self.time[-1] if len(self.time) else 0
        first = np.searchsorted(self.time, int(now - FORGOTTEN * half_life * DAY))
        ages = ((self.time[first:] - now) / (half_life * DAY)).astype(np.float32)
        return np.bincount(self.item[first:], np.exp2(ages), len(self.counts))

    def best_half_life(self, before: Self, exclude_seen: bool, k: int) -> float:
        """The half-life whose top k in the log `before` caught most of what followed."""
        later = slice(len(before.item), None)
        targets = self.item[later][~(self.repeat[later] & exclude_seen)]
        wanted = np.bincount(targets, minlength=len(self.counts))
        return max(HALF_LIVES, key=lambda days: wanted[best(before.recent_counts(days), k)].sum())


class Validation:
    """An earlier state of the log, and a sample of the queries that followed it."""

    def __init__(
        self, log: TrainingLog, queries: Queries, exclude_seen: bool, k: int, popular: np.ndarray
    ) -> None:
        self.log, self._targets, self._popular, self.k = log, queries.item, popular, k
        self.queries, self._rows = distinct(queries)
        self._lister = Lister(self.queries, exclude_seen, k)

    def best(
        self, scores: Callable[..., Iterable[Scored]], options: Mapping[str, Sequence[Any]]
    ) -> dict[str, Any]:
        """The arguments of `scores` with the highest NDCG, chosen one after another.

        Each starts at its first option, which also wins a tie.
        """
        chosen = {name: values[0] for name, values in options.items()}
        highest = self._gain(scores(**chosen))
        for name, values in options.items():
            for value in values[1:]:
                if (gain := self._gain(scores(**chosen | {name: value}))) > highest:
                    chosen[name], highest = value, gain
        return chosen

    def _gain(self, scored: Iterable[Scored]) -> float:
        ranks = ranks_in(self._lister(scored, self._popular)[self._rows], self._targets)
        return float(np.sum((ranks <= self.k) / np.log2(ranks + 1)))
