"""For each item, the items that users have close to it in time, and those that they have next."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import pairwise
from typing import Self

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from scipy.sparse import csr_array, eye_array

from transforms.arrays import run_starts, stable_order, windows

PAIRS_AT_ONCE = 4_000_000
AROUND_DECAY, AFTER_DECAY = 0.5, 1.5  # A pair that is s events apart weighs s ** −decay.
SHRINKAGE = 5  # Added to each item's total, so that one chance meeting is no evidence.


def reach(events: int) -> int:
    """How many events apart a pair may be. A large log has enough pairs without the far ones."""
    return 20 if events < 500_000 else 10


def width(items: int) -> int:
    """How many neighbours an item keeps."""
    return 64 if items <= 200_000 else 24


@dataclass(frozen=True)
class Sequences:
    """Users' events end to end, each user's oldest first. A pair counts if its later one is new."""

    items: np.ndarray
    starts_user: np.ndarray  # bool
    starts_instant: np.ndarray  # bool
    new: np.ndarray  # bool

    @classmethod
    def of(cls, user: np.ndarray, item: np.ndarray, time: np.ndarray, new: np.ndarray) -> Self:
        """From events that are sorted by user, and then by time."""
        return cls(item, run_starts(user), run_starts(user, time), new)

    @classmethod
    def of_seeds(cls, seed_item: np.ndarray, item: np.ndarray) -> Self:
        """An item that was on screen comes just before the one that was chosen."""
        items = np.stack([seed_item, item], 1)[seed_item >= 0].ravel()
        first = np.arange(len(items)) % 2 == 0
        return cls(items, first, *np.ones((2, len(items)), bool))

    @classmethod
    def joined(cls, parts: Iterable[Self]) -> Self:
        return cls(*map(np.concatenate, zip(*(vars(part).values() for part in parts), strict=True)))

    def blocks(self, items: int, reach: int) -> Iterator[range]:
        """Ranges of items that each have a bounded number of pairs."""
        pairs = np.cumsum(np.bincount(self.items, minlength=items)) * 2 * reach
        starts = np.flatnonzero(run_starts(pairs // PAIRS_AT_ONCE, np.arange(items) >> 20))
        return (range(*ends) for ends in pairwise([*starts.tolist(), items]))


@dataclass(frozen=True)
class Neighbours:
    """Row i lists item i's strongest neighbours, strongest first, padded with -1."""

    items: np.ndarray  # [N, K] int32
    counts: np.ndarray  # [N, K] complex64: around it, plus i times after it. So one sum adds both.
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

    def add(self, sequences: Sequences, reach: int) -> None:
        """Counts the new pairs in. Only the rows of their items change."""
        self.totals[:] += totals_of(sequences, len(self.totals))
        counter = PairCounter(sequences, self.totals, reach)
        for block in sequences.blocks(len(self.totals), reach):
            rows, pairs = counter.count(block)
            known = self.items[rows] >= 0
            splits = np.append(0, np.cumsum(known.sum(1)))
            pairs += csr_array(
                (self.counts[rows][known], self.items[rows][known], splits), pairs.shape
            )
            self.items[rows], self.counts[rows] = strongest(pairs, self.totals, self.items.shape[1])

    def weights(self, rows: slice) -> np.ndarray:
        """[rows, K, 2] float32: the counts over the root of both items' totals, like a cosine."""
        own, other = _rarity(self.totals[rows, None]), _rarity(self.totals.take(self.items[rows]))
        weights = self.counts[rows] * (own * other)
        return weights[:, :, None].view(np.float32)


def totals_of(sequences: Sequences, items: int) -> np.ndarray:
    return np.bincount(sequences.items[sequences.new], minlength=items).astype(float)


class PairCounter:
    def __init__(self, sequences: Sequences, totals: np.ndarray, reach: int) -> None:
        self._items, self._size, self._reach = sequences.items, len(totals), reach
        user, instant = (
            np.cumsum(s, dtype=np.int32) for s in (sequences.starts_user, sequences.starts_instant)
        )
        # Row p of each holds the events from p − reach to p + reach. The padding is no user's.
        self._near = [
            sliding_window_view(np.pad(column, (reach, reach + 1)), 2 * reach + 1)
            for column in (sequences.items, user, instant, sequences.new)
        ]

    def count(self, block: range) -> tuple[np.ndarray, csr_array]:
        """The block's items that occur, and their rows of complex counts."""
        at = np.flatnonzero((self._items >= block.start) & (self._items < block.stop))
        at = at[stable_order(self._items[at])]
        rows = self._items[at][run_starts(self._items[at])]
        total = csr_array((len(rows), self._size), dtype=np.complex64)
        for some in np.array_split(at, 1 + len(at) * self._reach // PAIRS_AT_ONCE):
            total += self._pairs(some, rows)
        return rows, total

    def _pairs(self, at: np.ndarray, rows: np.ndarray) -> csr_array:
        reach = self._reach
        items, user, instant, new = (near[at] for near in self._near)
        own, step = np.s_[:, reach, None], np.arange(-reach, reach + 1)
        counts = (user == user[own]) & (items != items[own]) & np.where(step > 0, new, new[own])
        apart = np.maximum(np.abs(step), 1).astype(np.float32)
        weights = np.empty(items.shape, np.complex64)
        weights.real, weights.imag = (
            apart**-AROUND_DECAY,
            (instant > instant[own]) * apart**-AFTER_DECAY,
        )
        ends = np.append(0, np.cumsum(counts.sum(1)))
        splits = ends[np.append(np.searchsorted(self._items[at], rows), len(at))].astype(np.int32)
        pairs = csr_array((weights[counts], items[counts], splits), (len(rows), self._size))
        # A product adds up a row's repeated entries without sorting them.
        return eye_array(len(rows), dtype=np.complex64, format="csr") @ pairs


def strongest(pairs: csr_array, totals: np.ndarray, width: int) -> tuple[np.ndarray, np.ndarray]:
    """Each row's `width` strongest entries, as rows of `Neighbours.items` and `counts`."""
    sizes, starts = np.diff(pairs.indptr), pairs.indptr[:-1]
    strength = (pairs.data.real + 2 * pairs.data.imag) * _rarity(totals)[pairs.indices]
    # One sort of packed keys: the row, the strength's leading 16 bits, and the place in the row.
    keys = np.repeat((np.arange(len(sizes)) << 43) - starts, sizes) + np.arange(pairs.nnz)
    keys |= (0xFFFF - (strength.view(np.int32) >> 15)).astype(np.int64) << 27
    keys.sort()
    kept = np.minimum(sizes, width)
    at = np.repeat(starts, kept) + (keys[windows(starts, starts + kept)[1]] & (1 << 27) - 1)
    best, filled = Neighbours.empty(len(sizes), width), np.arange(width) < kept[:, None]
    best.items[filled], best.counts[filled] = pairs.indices[at], pairs.data[at]
    return best.items, best.counts


def _rarity(totals: np.ndarray) -> np.ndarray:
    return 1 / np.sqrt(totals.astype(np.float32) + SHRINKAGE)
