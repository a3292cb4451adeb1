"""What the data set holds, and what each file and day contributed.

Stored files never change. A run writes new ones and then replaces the manifest, so a reader sees
the old data set or the new one. Days are numbered from 1970-01-01, in the log's time zone.
"""

import datetime
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from functools import lru_cache
from typing import Any, ClassVar, Self

from configs.section import fingerprint
from configs.sections.tables import Feature
from transforms.storage import files, migrations
from transforms.storage.events import Held, Rejects, Source, StoredDislikes, Withdrawal
from transforms.storage.records import Record
from transforms.storage.store import Stored

NAME = "manifest.json"


def day_name(day: int) -> str:
    return (datetime.date(1970, 1, 1) + datetime.timedelta(day)).isoformat()


@dataclass(frozen=True)
class Span:
    """A table of events in identity indices, in order of time, over one or more whole days."""

    file: Stored
    first_day: int
    last_day: int
    first_time: int
    last_time: int

    def order(self) -> tuple[int, str]:
        return self.first_day, self.file.name


@dataclass(frozen=True)
class StoredDay:
    number: int
    rows: int  # before duplicates were dropped
    rows_hash: int
    examples: int
    examples_hash: int
    first_time: int
    last_time: int
    shards: tuple[Stored, ...]  # none where the day must be built again


@dataclass(frozen=True)
class FittedFeatures:
    """How one table's features are transformed."""

    features: dict[str, Feature]
    graph: str  # tf.Transform's output folder
    vocabulary: Stored
    hash_buckets: int
    size: int  # hash buckets and vocabulary
    oov_rates: dict[str, float]  # by feature: the share of values hashed, in the last rows read


@dataclass(frozen=True)
class StoredEntities:
    """The users or the items. A row's position is its identity."""

    file: Stored
    digest: str
    count: int
    inputs: str  # a fingerprint of the table's files and settings
    rejects: Rejects | None = None
    content: str = ""  # like `digest`, but it also follows the columns that are not learned


class Manifest(Record):
    format: ClassVar[int] = 3
    migrate: ClassVar = staticmethod(migrations.manifest)

    run: str = ""
    """Marks the files that this run wrote."""
    origin: str = ""
    """The run that began the identity indices."""
    settings: dict[str, str] = {}
    """Fingerprints of the config, one for each kind of work that a change would redo."""
    log_path: str = ""
    timed: bool = True
    timezone: str = "UTC"
    history: int = 0
    event_types: list[str] = []
    """By index. New ones are appended."""
    sources: list[Source] = []
    days: list[StoredDay] = []
    spans: list[Span] = []
    duplicates: list[Span] = []
    entities: dict[str, StoredEntities] = {}
    """By table: users and items."""
    activity: dict[str, Stored] = {}
    """By table: the days on which each user and item occurs."""
    dislikes: StoredDislikes | None = None
    features: dict[str, FittedFeatures] = {}
    """By table: users, items and context, where they have features."""
    rows_set_aside: dict[str, int] = {}
    """By reason."""
    present: int = 0
    """The time that the log has reached, held days included. No event in use is later."""
    waiting: dict[int, int] = {}
    """By day: the rows that are dated after the present, and wait for it."""
    waiting_until: int | None = None
    """When the machine's clock next reaches one of them."""
    validation_from: int = 0
    test_from: int = 0
    expired_before: int = -(2**30)
    """Retention has deleted the days before this one."""
    held: list[Held] = []
    accepted: list[str] = []
    """The days that were let in against a check, and are not checked again."""
    withdrawals: list[Withdrawal] = []
    unapplied: str = ""
    """A decision that is recorded here, and that the data set does not show yet."""
    taken_out: dict[str, tuple[int, int]] = {}
    """By day: the stored rows that are superseded, and those that are withdrawn or held."""
    days_built: int = 0
    added: int = 0
    """The events that this run added to the data set."""
    superseded: int = 0
    """The events that this run found corrected."""
    notes: list[str] = []
    """What this run called out."""

    @classmethod
    def from_json(cls, text: bytes, path: str) -> Self:
        """A run reads it dozens of times, and a long log's is slow to parse."""
        return cls._parsed(text, path).model_copy()

    @classmethod
    @lru_cache(1)
    def _parsed(cls, text: bytes, path: str) -> Any:
        return super().from_json(text, path)

    @staticmethod
    def path(output: str) -> str:
        return files.join(output, NAME)

    @property
    def rows_read(self) -> int:
        return sum(source.rows_read for source in self.sources)

    @property
    def rows_used(self) -> int:
        return sum(day.examples for day in self.days)

    @property
    def newly_held(self) -> list[Held]:
        """What this run's checks began to hold."""
        return [each for each in self.held if each.run == self.run]

    @property
    def withdrawn(self) -> list[str]:
        """Each withdrawal, in words."""
        paths = sorted({source.path for source in self.sources if source.withdrawn})
        return [*(f"file {path}" for path in paths), *map(str, self.withdrawals)]

    @property
    def catalogue_fingerprint(self) -> str:
        """Follows every column of the catalogue. `fingerprint` follows those that are learned."""
        return self.entities["items"].content or self.entities["items"].digest

    @property
    def oov_rates(self) -> dict[str, float]:
        """By `table.feature`."""
        return {
            f"{table}.{name}": rate
            for table, fitted in self.features.items()
            for name, rate in fitted.oov_rates.items()
        }

    @property
    def lineage(self) -> str:
        return fingerprint(self.origin, sorted(fitted.graph for fitted in self.features.values()))

    @property
    def fingerprint(self) -> str:
        return fingerprint(
            self.lineage,
            self.settings["examples"],
            [(day.number, day.examples_hash) for day in self.days],
            sorted(table.digest for table in self.entities.values()),
            sorted(fitted.size for fitted in self.features.values()),
        )

    def stored_files(self) -> Iterator[Stored]:
        for source in self.sources:
            yield from (part.file for part in source.segments)
            yield from (part.file for part in source.rejects)
        for day in self.days:
            yield from day.shards
        yield from (span.file for span in (*self.spans, *self.duplicates))
        for table in self.entities.values():
            yield table.file
            if table.rejects:
                yield table.rejects.file
        yield from self.activity.values()
        if self.dislikes:
            yield self.dislikes.file
        yield from (fitted.vocabulary for fitted in self.features.values())


def summed(*counts: dict[str, int]) -> dict[str, int]:
    """Adds counts by key, and leaves out the zeros."""
    return dict(sum(map(Counter, counts), Counter()))
