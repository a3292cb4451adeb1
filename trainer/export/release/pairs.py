"""Two models' ranks for the same queries, and whether the second model's are worse."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np
import pandas as pd

from trainer.evaluation.metrics import askers
from trainer.inputs.queries import Queries
from trainer.records.export import Tally

STANDARD_ERRORS = 2.5
"""A model that is no worse fails one such test in 160."""
FULL_WEIGHT = 0.75
"""No user counts for more than the one at this quantile of the users' numbers of queries."""
MIN_QUERIES = 30
MIN_USERS = 10
"""A fall that all of n users share is at most √n standard errors, so fewer could not show one."""


@dataclass(frozen=True)
class Pairs:
    queries: Queries
    served: np.ndarray
    new: np.ndarray

    def __len__(self) -> int:
        return len(self.queries)

    def where(self, mask: np.ndarray) -> Self:
        return type(self)(
            self.queries.take(np.flatnonzero(mask)), self.served[mask], self.new[mask]
        )

    def tallies(self, cutoffs: Iterable[int]) -> list[Tally]:
        """One user's queries are not independent, so the variance is that of whole users' sums."""
        _, users, counts = np.unique(askers(self.queries), return_inverse=True, return_counts=True)
        most = np.quantile(counts, FULL_WEIGHT, method="lower")
        weights = np.minimum(most / counts, 1)[users]
        weights /= weights.mean()
        tallies = []
        for k in cutoffs:
            served, new = weights * (self.served <= k), weights * (self.new <= k)
            by_user = np.bincount(users, new - served)
            hits = {"served": served.sum(), "new": new.sum()}
            tallies.append(Tally(k=k, queries=len(self), variance=by_user @ by_user, **hits))
        return tallies


def are_enough(queries: Queries) -> bool:
    return len(queries) >= MIN_QUERIES and len(np.unique(askers(queries))) >= MIN_USERS


def cutoffs(items: int) -> list[int]:
    """10 and 100, or less in a small catalogue, most of which any model lists."""
    return sorted({int(np.clip(items // 10, 1, 10)), int(np.clip(items // 3, 1, 100))})


def same_events(queries: Queries, others: Queries) -> np.ndarray:
    """For each query, the row of `others` that asks for the same event, or -1."""

    def events(some: Queries) -> pd.MultiIndex:
        return pd.MultiIndex.from_arrays([some.time, some.user, some.item, some.seed_item])

    known = events(others)
    rows = np.flatnonzero(~known.duplicated())
    return np.append(rows, -1)[known[rows].get_indexer(events(queries))]


def pooled(tallies: Sequence[Tally]) -> list[Tally]:
    """One tally for each k, from those of separate sets of queries."""
    counts = ("queries", "served", "new", "variance")
    return [
        Tally(k=k, **{name: sum(getattr(t, name) for t in tallies if t.k == k) for name in counts})
        for k in sorted({tally.k for tally in tallies})
    ]


def fell(tallies: Sequence[Tally], max_drop: float) -> bool:
    """Whether recall at some k fell by more than this share, and by more than chance explains."""
    return any(
        tally.served - tally.new
        > max(max_drop * tally.served, STANDARD_ERRORS * tally.variance**0.5)
        for tally in tallies
    )


def described(tallies: Sequence[Tally], version: int, events: str) -> str:
    def recalls(side: str) -> str:
        return " and ".join(f"{getattr(t, side) / t.queries:.3f}" for t in tallies)

    names = " and ".join(f"Recall@{tally.k}" for tally in tallies)
    return (
        f"On {tallies[0].queries:,} {events}, the new model has {names} of {recalls('new')}, "
        f"against {recalls('served')} for version {version}."
    )
