"""What the event store holds of each raw file, and what of that is kept out of the data set.

Days are numbered from 1970-01-01.
"""

from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Literal

from transforms.storage.store import Stored

Totals = dict[int, tuple[int, int]]
"""By day: the rows, and the sum of their content hashes. Neither depends on the rows' order."""

UNREAD = -1  # The size of a source whose file must be read again.

State = Literal["current", "earlier", "unfinished", "superseded"]
CATALOGUE = "catalogue"


@dataclass(frozen=True)
class Segment:
    """Some of one raw file's events, normalised."""

    file: Stored
    days: Totals
    event_types: tuple[str, ...] = ()
    withdrawn: Totals = field(default_factory=dict)  # the rows that a `where` withdrawal covers
    disliked: Totals = field(default_factory=dict)  # the rows that are dislikes, and so no events
    lacks: tuple[str, ...] = ()  # the config's columns that the file did not have yet

    @property
    def rows(self) -> int:
        return sum(rows for rows, _ in self.days.values())

    @property
    def events(self) -> Totals:
        """`days` without the dislikes, which count among the rows that were set aside."""
        return added_up([self.days], [self.disliked]) if self.disliked else self.days


@dataclass(frozen=True)
class StoredDislikes:
    """Each pair of a user's id and the id of an item that they disliked."""

    file: Stored
    digest: str
    inputs: str  # a fingerprint of the segments and the withdrawals that it was made from


@dataclass(frozen=True)
class Rejects:
    """Some of one raw file's rows that were set aside as it was read."""

    file: Stored
    reasons: dict[str, int]


@dataclass(frozen=True)
class Source:
    """Events that one raw file held. They stay here after it is deleted or rewritten.

    Attributes:
        state: "current" for the file as it was last read. Events that a later version lacks are
            "earlier" where the file moved on to another period, "unfinished" where it stops short
            of them, and "superseded" where it corrected them. Only the last are not used.
        version: counts the file's contents. For events that were left out, the first without them.
        settings: the `log` settings that it was read with, where those have changed since.
        table: the folder of the Delta table that the file belongs to, if any.
    """

    path: str
    size: int
    modified: float
    segments: tuple[Segment, ...] = ()
    rejects: tuple[Rejects, ...] = ()
    set_aside: dict[str, int] = field(default_factory=dict)  # rows that are no events, by reason
    malformed: int = 0
    state: State = "current"
    version: int = 0
    withdrawn: bool = False
    settings: str = ""
    table: str = ""

    @property
    def totals(self) -> Totals:
        return added_up(segment.days for segment in self.segments)

    @property
    def rows_stored(self) -> int:
        return sum(rows for segment in self.segments for rows, _ in segment.events.values())

    @property
    def rows_read(self) -> int:
        return self.rows_stored + sum(self.set_aside.values())

    @property
    def is_current(self) -> bool:
        return self.state == "current"

    @property
    def is_used(self) -> bool:
        return self.state != "superseded" and not self.withdrawn


def added_up(plus: Iterable[Totals], minus: Iterable[Totals] = ()) -> Totals:
    """The days that have rows left, in order."""
    rows: Counter[int] = Counter()
    hashes: Counter[int] = Counter()
    for sign, parts in ((1, plus), (-1, minus)):
        for part in parts:
            for day, (count, content) in part.items():
                rows[day] += sign * count
                hashes[day] += sign * content
    return {day: (rows[day], hashes[day] % 2**64) for day in sorted(rows) if rows[day]}


def rows_by_day(totals: Totals) -> dict[int, int]:
    return {day: rows for day, (rows, _) in totals.items()}


@dataclass(frozen=True)
class Held:
    """A day or a catalogue that waits for `towerline accept`, or to be mended."""

    name: str  # a date, or "catalogue"
    reasons: tuple[str, ...]
    rows: int = 0
    rows_hash: int = 0  # of the day as it was last checked
    run: str = ""  # whose check began the hold. Empty where a rollback did.

    @property
    def by_check(self) -> bool:
        return bool(self.run)

    def __str__(self) -> str:
        what = "The catalogue" if self.name == CATALOGUE else f"{self.name} ({self.rows:,} events)"
        return f"{what} is held. {' '.join(self.reasons)}"


@dataclass(frozen=True)
class Withdrawal:
    """A standing rule that takes out a day, or the events that meet all the conditions."""

    day: str = ""
    where: tuple[str, ...] = ()

    def __str__(self) -> str:
        return f"day {self.day}" if self.day else f"where {' and '.join(self.where)}"
