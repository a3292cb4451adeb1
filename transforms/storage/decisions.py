"""What is kept out of the data set, although the event store holds it."""

from dataclasses import dataclass

CATALOGUE = "catalogue"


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
