"""Where training ends, and the validation and test periods begin."""

from collections.abc import Iterable
from dataclasses import dataclass, field

import numpy as np

from transforms.arrays import run_starts
from transforms.reading import day_of

SHARE = 0.04
MOST_EVENTS = 100_000
DECISIVE_EVENTS = round(MOST_EVENTS / SHARE)  # With more than these, the hold-outs stay the same.
_LEEWAY = 1.5  # how far a hold-out may shrink or grow, so as to be whole days
_NEWEST = int(2 * _LEEWAY * MOST_EVENTS) + 2


@dataclass(frozen=True)
class Tail:
    """How many events there are, and how many at each of the newest instants, oldest first."""

    events: int = 0
    times: np.ndarray = field(default_factory=lambda: np.zeros(0, np.int64))
    counts: np.ndarray = field(default_factory=lambda: np.zeros(0, np.int64))

    @staticmethod
    def of(times: np.ndarray) -> "Tail":
        return Tail.merge([Tail(len(times), times, np.ones(len(times), np.int64))])

    @staticmethod
    def merge(tails: Iterable["Tail"]) -> "Tail":
        parts = [Tail(), *tails]
        times = np.concatenate([part.times for part in parts])
        order = np.argsort(times, kind="stable")
        starts = np.flatnonzero(run_starts(times[order]))[-_NEWEST:]
        counts = np.add.reduceat(np.concatenate([part.counts for part in parts])[order], starts)
        return Tail(sum(part.events for part in parts), times[order[starts]], counts)


def boundaries(tail: Tail, timezone: str) -> tuple[int, int]:
    """The first times of validation and of test. Training always keeps the oldest instant.

    Events of one instant stay together, so a log with few distinct times has empty hold-outs.
    """
    wanted = min(max(round(SHARE * tail.events), 1), MOST_EVENTS)
    starts_day = run_starts(day_of(tail.times, timezone))
    test = _cut(tail.counts, starts_day, wanted)
    validation = _cut(tail.counts[:test], starts_day[:test], wanted)
    times = np.append(tail.times, tail.times[-1] + 1)
    return int(times[validation]), int(times[test])


def _cut(counts: np.ndarray, starts_day: np.ndarray, wanted: int) -> int:
    """The instant from which about `wanted` events remain: a day's first, if one is near."""
    if len(counts) < 2:
        return len(counts)
    miss = np.abs(np.log(np.cumsum(counts[::-1])[::-1] / wanted))[1:]
    whole_days = starts_day[1:] & (miss <= np.log(_LEEWAY))
    return 1 + int(np.argmin(np.where(whole_days, miss, np.inf) if whole_days.any() else miss))
