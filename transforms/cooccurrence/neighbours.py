"""For each item, the items that users have close to it in time, and those that they have next."""

from dataclasses import dataclass
from functools import reduce
from operator import add
from typing import Self

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from scipy.sparse import csr_array, eye_array

from transforms.arrays import run_starts, stable_order, windows
from transforms.columns import Interactions
from transforms.cooccurrence.counts import PAIRS_AT_ONCE, ROW_BITS, item_ranges

AROUND_DECAY, AFTER_DECAY = 0.5, 1.5  # A pair that is s events apart weighs s ** −decay.
SHRINKAGE = 5  # Added to each item's total, so that one chance meeting is no evidence.
ITEM_BITS = 47 - ROW_BITS  # what is left of a sort key, beside a row and a strength


def reach(events: int) -> int:
    """How many events apart a pair may be. A large log has enough pairs without the far ones."""
    return 20 if events < 500_000 else 10


def width(items: int) -> int:
    """How many neighbours an item keeps."""
    return 64 if items <= 200_000 else 24


class SequenceCounter:
    """A count is complex: around an item, plus i times after it. So one sum adds both."""

    def __init__(self, columns: list[np.ndarray], items: int, reach: int) -> None:
        """`columns` hold sequences end to end. A pair counts if its later event is new."""
        item, starts_user, starts_instant, new = columns
        occurrences = np.bincount(item, minlength=items)
        self.totals, self.sizes = np.bincount(item[new], minlength=items), 2 * reach * occurrences
        self._by_item = stable_order(item).astype(np.int32)
        self._splits, self._reach = np.append(0, np.cumsum(occurrences)), reach
        user, instant = (np.cumsum(s, dtype=np.int32) for s in (starts_user, starts_instant))
        # Row p of each holds the events from p − reach to p + reach. The padding is no user's.
        self._near = [
            sliding_window_view(np.pad(column, (reach, reach + 1)), 2 * reach + 1)
            for column in (item, user, instant, new)
        ]

    def count(self, items: np.ndarray) -> csr_array:
        splits, places = windows(self._splits[items], self._splits[items + 1])
        at = self._by_item[places]
        step = PAIRS_AT_ONCE // self._reach  # One popular item can have more pairs than fit.
        starts = range(0, max(len(at), 1), step)
        return reduce(add, (self._pairs(at[n : n + step], splits - n) for n in starts))

    def _pairs(self, at: np.ndarray, splits: np.ndarray) -> csr_array:
        """Row r sums the pairs of the events `at[splits[r]:splits[r + 1]]`."""
        items, user, instant, new = (near[at] for near in self._near)
        own, step = np.s_[:, self._reach, None], np.arange(-self._reach, self._reach + 1)
        counts = (user == user[own]) & (items != items[own]) & np.where(step > 0, new, new[own])
        apart = np.maximum(np.abs(step), 1).astype(np.float32)
        # Weights of single precision have exact sums in double precision.
        around = (apart**-AROUND_DECAY).astype(np.complex128)
        weights = np.column_stack([around, around + 1j * apart**-AFTER_DECAY])  # [step, is later]
        place = 2 * np.arange(len(step), dtype=np.int16) + (instant > instant[own])
        splits = np.append(0, np.cumsum(counts.sum(1))).take(splits, mode="clip").astype(np.int32)
        shape = (len(splits) - 1, len(self.totals))
        pairs = csr_array((weights.ravel()[place[counts]], items[counts], splits), shape)
        # A product adds up a row's repeated entries without sorting them.
        return eye_array(shape[0], dtype=np.complex128, format="csr") @ pairs


@dataclass(frozen=True)
class CloseInTime:
    """Two of a user's events pair if they are at most `reach` events apart. So do a chosen item
    and the one that was on screen, as a sequence of two."""

    items: int
    width: int
    reach: int
    since: int = np.iinfo(np.int64).min
    """A user's pairs that ended before this time have been counted already."""

    def columns(self, events: Interactions) -> tuple[np.ndarray, tuple[np.ndarray, ...]]:
        # An event without a user is a group of its own, so any part will do for it.
        group = np.where(events.user >= 0, events.user, events.session)
        columns = (events.user, events.item, events.time, events.seed_item)
        return group[events.label], tuple(column[events.label] for column in columns)

    def counter(self, *columns: np.ndarray) -> SequenceCounter:
        user, item, time, seed_item = columns
        at = stable_order(user)[np.count_nonzero(user < 0) :]
        by_user = (item[at], run_starts(user[at]), run_starts(time[at]), time[at] >= self.since)
        shown = np.stack([seed_item, item], 1)[seed_item >= 0].ravel()
        by_seed = (shown, np.arange(len(shown)) % 2 == 0, *np.ones((2, len(shown)), bool))
        joined = [np.concatenate(both) for both in zip(by_user, by_seed, strict=True)]
        return SequenceCounter(joined, self.items, self.reach)

    def strongest(self, pairs: csr_array, totals: np.ndarray) -> csr_array:
        """Each row's `width` strongest entries, strongest first. The lower item wins a tie."""
        sizes, counts = np.diff(pairs.indptr), pairs.data.astype(np.complex64)
        strength = (counts.real + 2 * counts.imag) * _rarity(totals).take(pairs.indices)
        # One sort of packed keys: the row, the strength's leading 16 bits, and the item.
        keys = np.repeat(np.arange(len(sizes)) << 16, sizes)
        keys |= 0xFFFF - (strength.view(np.int32) >> 15)
        keys <<= ITEM_BITS
        keys |= pairs.indices
        kept, filled = np.minimum(sizes, self.width), sizes > 0
        last = np.sort(keys)[(pairs.indptr[:-1] + kept - 1)[filled]]
        at = np.flatnonzero(keys <= np.repeat(last, sizes[filled]))
        at = at[np.argsort(keys[at])]
        splits = np.append(0, np.cumsum(kept)).astype(np.int32)
        return csr_array((counts[at], pairs.indices[at], splits), pairs.shape)


@dataclass(frozen=True)
class Neighbours:
    """Row i lists item i's strongest neighbours, strongest first, padded with -1."""

    items: np.ndarray  # [N, K] int32
    counts: np.ndarray  # [N, K] complex64: see `SequenceCounter`
    totals: np.ndarray  # [N] events

    @classmethod
    def empty(cls, items: int, width: int) -> Self:
        shape = (items, width)
        return cls(np.full(shape, -1, np.int32), np.zeros(shape, np.complex64), np.zeros(items))

    def grown(self, items: int) -> "Neighbours":
        if items <= len(self.totals):
            return self
        more = Neighbours.empty(items - len(self.totals), self.items.shape[1])
        pairs = zip(vars(self).values(), vars(more).values(), strict=True)
        return Neighbours(*map(np.concatenate, pairs))

    def add(self, rule: CloseInTime, *columns: np.ndarray) -> None:
        """Counts in the pairs of these events. Only the rows of their items change."""
        counter = rule.counter(*columns)
        self.totals[:] += counter.totals
        for start, stop in item_ranges(counter.sizes):
            rows = start + np.flatnonzero(counter.sizes[start:stop])
            pairs = counter.count(rows) + self._pairs(rows)
            self.put(rows, rule.strongest(pairs, self.totals))

    def put(self, rows: np.ndarray, pairs: csr_array) -> None:
        """Replaces these rows with those of `CloseInTime.strongest`."""
        new = Neighbours.empty(len(rows), self.items.shape[1])
        filled = np.arange(new.items.shape[1]) < np.diff(pairs.indptr)[:, None]
        new.items[filled], new.counts[filled] = pairs.indices, pairs.data
        self.items[rows], self.counts[rows] = new.items, new.counts

    def weights(self, rows: slice) -> np.ndarray:
        """[rows, K, 2] float32: the counts over the root of both items' totals, like a cosine."""
        own, other = _rarity(self.totals[rows, None]), _rarity(self.totals.take(self.items[rows]))
        weights = self.counts[rows] * (own * other)
        return weights[:, :, None].view(np.float32)

    def _pairs(self, rows: np.ndarray) -> csr_array:
        filled = self.items[rows] >= 0
        splits = np.append(0, np.cumsum(filled.sum(1))).astype(np.int32)
        entries = (self.counts[rows][filled], self.items[rows][filled], splits)
        return csr_array(entries, (len(rows), len(self.totals)))


def _rarity(totals: np.ndarray) -> np.ndarray:
    return 1 / np.sqrt(totals.astype(np.float32) + SHRINKAGE)
