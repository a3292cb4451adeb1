"""What every count of pairs shares. A `PairRule` is all that differs between them.

Events pair only within a group, such as a session or a user's past. So the log can be cut into
parts of whole groups, and its counts are the sum of the parts' counts.
"""

from dataclasses import dataclass
from itertools import pairwise
from typing import Protocol

import numpy as np
from scipy.sparse import csr_array

from transforms.arrays import run_starts
from transforms.columns import Interactions

PAIRS_AT_ONCE = 3_000_000
ROW_BITS = 20  # A range's row numbers fit in so many bits.


@dataclass(frozen=True)
class PairCounts:
    pairs: csr_array
    """A row for each item, and a column for each item that it may pair with, but never itself."""
    totals: np.ndarray
    """How often each row's item occurs."""


class PairCounter(Protocol):
    """Some whole groups of events, indexed by item."""

    totals: np.ndarray
    """[N]: how often each item occurs."""
    sizes: np.ndarray
    """[N]: the most entries that each item's row can have."""

    def count(self, items: np.ndarray) -> csr_array:
        """These items' rows. Sums must be exact, or they would depend on how the log was cut."""


class PairRule(Protocol):
    """Which events pair, with what weight, and which pairs are worth keeping."""

    def columns(self, events: Interactions) -> tuple[np.ndarray, tuple[np.ndarray, ...]]:
        """The group of each event that counts, and the columns that `counter` needs of them."""

    def counter(self, *columns: np.ndarray) -> PairCounter:
        """From the columns of whole groups, oldest day first."""

    def strongest(self, pairs: csr_array, totals: np.ndarray) -> csr_array:
        """What is kept of whole rows. The order of a row's entries must not decide a tie."""


def item_ranges(sizes: np.ndarray) -> list[tuple[int, int]]:
    """The start and stop of ranges that cover all items, each with a bounded number of pairs."""
    starts = run_starts(np.cumsum(sizes) // PAIRS_AT_ONCE, np.arange(len(sizes)) >> ROW_BITS)
    return list(pairwise([*np.flatnonzero(starts).tolist(), len(sizes)]))
