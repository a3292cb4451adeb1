"""Reads the data set that preprocessing wrote. Imports no TensorFlow."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, fields, replace
from functools import cached_property, lru_cache

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from configs.errors import UserError
from configs.section import fingerprint
from transforms.activity import Activity
from transforms.arrays import whole, windows
from transforms.columns import Bags, Catalogue, Entities, Interactions
from transforms.entities import bags_of, catalogue_of
from transforms.holdout import Tail, boundaries
from transforms.pasts import LONG_AGO, Pasts
from transforms.storage.manifest import Manifest, day_name
from transforms.storage.store import Store, Stored

SPANS_KEPT = 2  # in memory, as training asks for many short stretches of the same ones
_NEVER = np.iinfo(np.int64).max
_read_items = ContextVar[Callable[[Store, Stored], pa.Table]]("read_items", default=Store.read)


@dataclass(frozen=True)
class Day:
    name: str
    examples: int
    first_time: int
    last_time: int
    files: list[str]
    fingerprint: str  # of the day's own events


class Dataset:
    """Times are microseconds since the epoch. `since` is inclusive and `until` is exclusive."""

    def __init__(self, output: str, manifest: Manifest) -> None:
        self.store = Store(output)
        self.manifest = manifest
        self.fingerprint = manifest.fingerprint
        self.taken_out = manifest.taken_out
        self.whole, self._end = self, int(_NEVER)
        self.lineage = manifest.lineage
        self.timed = manifest.timed
        self.has_catalogue = "items" in manifest.settings
        self.history = manifest.history
        self.event_types = manifest.event_types
        self.present = manifest.present
        self.validation_from = manifest.validation_from
        self.test_from = manifest.test_from
        self.context_size = self._feature_size("context")
        self._columns = [
            c.name for c in fields(Interactions) if c.name != "event" or self.event_types
        ]

    @classmethod
    def open(cls, output: str) -> "Dataset":
        manifest = Manifest.latest(output)
        if manifest is None:
            raise UserError(f"{output} holds no data set. Run `towerline preprocess` first.")
        return cls(output, manifest)

    def until(self, time: int) -> "Dataset":
        """The data set as if the log ended just before `time`. Its `whole` is the full one.

        The last day's shards still hold its later examples, so read them up to its `last_time`.
        """
        return _Until(self.whole, min(time, self._end))

    @cached_property
    def days(self) -> list[Day]:
        """Oldest first."""
        return [
            Day(
                day_name(day.number),
                day.examples,
                day.first_time,
                day.last_time,
                [self.store.path(shard.name) for shard in day.shards],
                f"{day.examples_hash:016x}",
            )
            for day in self.manifest.days
        ]

    def fingerprint_before(self, time: int) -> str:
        """A fingerprint of the events of the days that begin before `time`."""
        days = [(day.name, day.fingerprint) for day in self.days if day.first_time < time]
        return fingerprint(self.lineage, self.manifest.settings["examples"], days)

    def catalogue(self) -> Catalogue:
        stored = _read_items.get()(self.store, self.manifest.entities["items"].file)
        return catalogue_of(stored, self.manifest.features.get("items"))

    def users(self) -> Entities:
        table = self.store.read(self.manifest.entities["users"].file)
        features = bags_of(table["values"], table["weights"], self._feature_size("users"))
        return Entities(whole(table["id"]), features)

    def ids(self, table: str) -> pa.Array:
        """The ids of the "users" or the "items", by identity."""
        return whole(self.store.read(self.manifest.entities[table].file, ["id"])["id"])

    def tokens(self, table: str) -> pa.Array:
        """What each feature index of a table stands for, as `name=value`. Hash buckets are null."""
        fitted = self.manifest.features[table]
        known = whole(self.store.read(fitted.vocabulary)["token"])
        return pa.concat_arrays([pa.nulls(fitted.hash_buckets, known.type), known])

    @cached_property
    def erased_users(self) -> np.ndarray:
        """The identities of erased and expired users, whose id is now ""."""
        return np.flatnonzero(pc.equal(self.ids("users"), "").to_numpy(zero_copy_only=False))

    def interactions(
        self, since: int | None = None, until: int | None = None, users: np.ndarray | None = None
    ) -> Interactions:
        return _interactions(self._in_order(self._columns, since, until, users))

    def interaction_batches(
        self, since: int | None = None, until: int | None = None, users: np.ndarray | None = None
    ) -> Iterator[Interactions]:
        """The same events in bounded pieces, oldest day first. A large day is cut by user."""
        tables = self._tables(self._columns, since, until, users)
        return (_interactions(table) for table in tables if len(table))

    def contexts(self, since: int | None = None, until: int | None = None) -> Bags:
        """The context of each row of `interactions(since, until)`."""
        table = self._in_order(["time", "context_values", "context_weights"], since, until, None)
        return bags_of(table["context_values"], table["context_weights"], self.context_size)

    def pasts(
        self, users: np.ndarray, times: np.ndarray | None = None
    ) -> tuple[np.ndarray, np.ndarray]:
        """Row splits and items: each user's positives strictly before the time, oldest first."""
        users = np.asarray(users, np.int64)
        pasts = self.user_pasts(users[users >= 0])
        splits, at = windows(*pasts.before(users, _NEVER if times is None else np.asarray(times)))
        return splits, pasts.items[at]

    def user_pasts(self, users: np.ndarray | None = None, since: int = LONG_AGO) -> Pasts:
        """Of all users, or of these identities."""
        names = ["user", "label", "item", "time", "repeat"] + ["event"] * bool(self.event_types)
        tables = self._tables(self._columns, since, None, users)
        batches = ({name: table[name].to_numpy() for name in names} for table in tables)
        return replace(Pasts.of(batches), since=since)

    def __getstate__(self) -> dict[str, object]:
        return {name: value for name, value in vars(self).items() if name != "_read_span"}

    @cached_property
    def _read_span(self) -> Callable[..., pa.Table]:
        return lru_cache(SPANS_KEPT)(self.store.read)

    @cached_property
    def _user_days(self) -> Activity:
        return Activity.read(self.store, self.manifest.activity["users"])

    def _feature_size(self, table: str) -> int:
        return self.manifest.features[table].size if table in self.manifest.features else 0

    def _tables(
        self, columns: Sequence[str], since: int | None, until: int | None, users: np.ndarray | None
    ) -> Iterator[pa.Table]:
        """At least one table, perhaps empty."""
        bounds = [
            -_NEVER if since is None else since,
            self._end if until is None else min(until, self._end),
        ]
        spans = self.manifest.spans
        needed = [s for s in spans if s.last_time >= bounds[0] and s.first_time < bounds[1]]
        if users is not None and self.manifest.activity and not np.any(users < 0):
            needed = self._user_days.spans_of(users, needed)
        for span in needed or spans[-1:]:
            table = self._read_span(span.file, tuple(columns))
            start, stop = np.searchsorted(table["time"].to_numpy(), bounds)
            table = table.slice(start, max(stop - start, 0))
            yield table if users is None else table.filter(np.isin(table["user"].to_numpy(), users))

    def _in_order(
        self, columns: Sequence[str], since: int | None, until: int | None, users: np.ndarray | None
    ) -> pa.Table:
        table = pa.concat_tables(self._tables(columns, since, until, users))
        time = table["time"].to_numpy()
        if np.any(time[1:] < time[:-1]):
            return table.take(np.argsort(time, kind="stable"))
        return table


@contextmanager
def keeping_catalogue() -> Iterator[None]:
    """Reads the items' table once for all the stages of a command. A stored file never changes."""
    token = _read_items.set(lru_cache(1)(Store.read))
    try:
        yield
    finally:
        _read_items.reset(token)


def _interactions(table: pa.Table) -> Interactions:
    columns = {name: table[name].to_numpy() for name in table.column_names}
    return Interactions(**{"event": np.zeros(len(table), np.int32)} | columns)


class _Until(Dataset):
    """See `Dataset.until`."""

    def __init__(self, whole: Dataset, end: int) -> None:
        super().__init__(whole.store.root, whole.manifest)
        self.whole, self._end = whole, end
        self.fingerprint = fingerprint(whole.fingerprint, end)
        tails, self._met = [], np.zeros(self.manifest.entities["items"].count + 1, bool)
        for events in self.interaction_batches():
            tails.append(Tail.of(events.time[events.label]))
            self._met[events.item] = self._met[events.seed_item] = True
        tail = Tail.merge(tails)
        if not tail.events:
            first = whole.days[0].name
            raise UserError(f"No event lies before the cut-off. The log begins on {first}.")
        self.present = self.days[-1].last_time
        self.validation_from, self.test_from = boundaries(tail, self.manifest.timezone)

    @cached_property
    def days(self) -> list[Day]:
        *days, last = (day for day in self.whole.days if day.first_time < self._end)
        if last.last_time >= self._end:
            time = self.interactions(last.first_time).time
            mark = fingerprint(last.fingerprint, len(time))
            last = replace(last, examples=len(time), last_time=int(time[-1]), fingerprint=mark)
        return [*days, last]

    def catalogue(self) -> Catalogue:
        catalogue = super().catalogue()
        if self.has_catalogue:
            return catalogue
        return replace(catalogue, active=self._met[:-1])  # The log alone says which items exist.
