"""What a checkpoint holds beside its weights: scores of held-out events, and the older days."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from trainer.inputs.queries import Queries
from transforms.dataset import Dataset
from transforms.pasts import Pasts
from transforms.storage.arrays import Arrays, prefixed, within


@dataclass(frozen=True)
class Snapshot:
    """The model before it learned the events from `since` on, and a sample of those events."""

    queries: Queries
    since: int
    query_vectors: np.ndarray
    item_vectors: np.ndarray
    estimated_frequency: np.ndarray
    counted_frequency: np.ndarray
    lists: np.ndarray | None = None
    """[Q, depth]: the best items after the second stage, padded with -1. None without one."""
    item_events: np.ndarray | None = None
    """Each item's positive events before `since`."""

    def take(self, rows: np.ndarray) -> Self:
        queries, lists = self.queries.take(rows), None if self.lists is None else self.lists[rows]
        return replace(self, queries=queries, query_vectors=self.query_vectors[rows], lists=lists)

    def without(self, users: np.ndarray) -> Self:
        queries, others = _blanked(self.queries, users)
        return replace(self, queries=queries).take(others)


@dataclass(frozen=True)
class Trial:
    """How the model's last state before the events from `since` on ranked a sample of them."""

    queries: Queries
    since: int
    ranks: np.ndarray
    before: np.ndarray | None = None
    """In an update: the ranks by the checkpoint that it started from.

    An update with nothing new to score carries its parent's trial, without these.
    """

    def without(self, users: np.ndarray) -> Self:
        queries, others = _blanked(self.queries, users)
        return replace(self, queries=queries.take(others), ranks=self.ranks[others], before=None)


def packed(scored: Snapshot | Trial) -> Arrays:
    fields = {name: value for name, value in vars(scored).items() if name != "queries"}
    own = {name: np.asarray(value) for name, value in fields.items() if value is not None}
    return own | prefixed("queries/", scored.queries.to_arrays())


def unpacked(arrays: Arrays) -> dict:
    own = {name: array for name, array in arrays.items() if not name.startswith("queries/")}
    queries = Queries.from_arrays(within(arrays, "queries/"))
    return own | {"queries": queries, "since": int(arrays["since"])}


def _blanked(queries: Queries, users: np.ndarray) -> tuple[Queries, np.ndarray]:
    """The queries with these users' pasts wiped, and the rows of all other users."""
    gone = np.isin(queries.user, users)
    past = queries.past_items.copy()
    for start, stop in zip(queries.past_starts[gone], queries.past_ends[gone], strict=True):
        past[start:stop] = 0
    return replace(queries, past_items=past), np.flatnonzero(~gone)


@dataclass(frozen=True)
class Settled:
    """The counts and the users' pasts, up to the start of a day."""

    until: int
    events: str  # a fingerprint of the earlier days. If one of them changes, all are read again.
    counts: Arrays
    pasts: Arrays

    def packed(self) -> Arrays:
        own = {"until": np.array(self.until), "events": np.array(self.events)}
        return own | prefixed("counts/", self.counts) | prefixed("pasts/", self.pasts)

    @classmethod
    def unpacked(cls, arrays: Arrays) -> Self:
        parts = within(arrays, "counts/"), within(arrays, "pasts/")
        return cls(int(arrays["until"]), str(arrays["events"]), *parts)


def all_pasts(settled: Settled | None, dataset: Dataset) -> Pasts:
    """Every user's past. Only the days after the settled ones are read."""
    if settled is None:
        return dataset.user_pasts()
    return dataset.user_pasts(since=settled.until).after(settled.pasts, settled.until)
