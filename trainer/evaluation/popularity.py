"""The log before the held-out events, and what was popular in it."""

from collections import deque
from dataclasses import dataclass
from typing import Self

import numpy as np

from trainer.ops.top import best
from transforms.dataset import Dataset

LATEST_EVENTS = 10_000_000
DAY = 86_400e6
HALF_LIVES = (180, 720, 30, 7, 3, 1, 0.25)  # Days. The first wins a tie.
TRIAL_SHARE = 0.04


@dataclass(frozen=True)
class Past:
    """What the baselines learn from: counts of all positive events, and the latest in full."""

    counts: np.ndarray  # [items]
    user: np.ndarray
    item: np.ndarray
    time: np.ndarray
    seed_item: np.ndarray
    repeat: np.ndarray

    @classmethod
    def read(cls, dataset: Dataset, until: int) -> Self:
        counts = np.zeros(len(dataset.catalogue().active), np.int64)
        latest = deque([[np.zeros(0, kind) for kind in ("i4", "i4", "i8", "i4", "?")]])
        held = 0
        for events in dataset.interaction_batches(None, until):
            columns = events.user, events.item, events.time, events.seed_item, events.repeat
            latest.append([column[events.label] for column in columns])
            counts += np.bincount(events.item[events.label], minlength=len(counts))
            held += len(latest[-1][0])
            while held - len(latest[0][0]) >= LATEST_EVENTS:
                held -= len(latest.popleft()[0])
        joined = [np.concatenate(pieces) for pieces in zip(*latest, strict=True)]
        order = np.argsort(joined[2], kind="stable")  # A large day comes cut by user.
        return cls(counts, *(column[order] for column in joined))

    def head(self) -> np.ndarray:
        """Marks the most popular items, which together have half of the events."""
        order = np.argsort(-self.counts, kind="stable")
        before = np.cumsum(self.counts[order]) - self.counts[order]
        head = np.zeros(len(order), bool)
        head[order] = before < self.counts.sum() / 2
        return head

    def recent_counts(self, half_life: float, events: int | None = None) -> np.ndarray:
        """Each item's events among the first `events`, where an event's weight halves with age."""
        time = self.time[:events]
        half_lives = (time.max(initial=0) - time) / (half_life * DAY)
        weights = np.exp2(-np.minimum(half_lives, 500))  # Denormal numbers are slow.
        return np.bincount(self.item[:events], weights, len(self.counts))

    def best_half_life(self, exclude_seen: bool, k: int) -> float:
        """The half-life in days whose top k would have caught most of the last few events."""
        cut = int(len(self.item) * (1 - TRIAL_SHARE))
        targets = self.item[cut:][~(self.repeat[cut:] & exclude_seen)]
        wanted = np.bincount(targets, minlength=len(self.counts))
        return max(
            HALF_LIVES, key=lambda days: wanted[best(self.recent_counts(days, cut), k)].sum()
        )
