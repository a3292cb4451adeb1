"""Whether a day's events look like those of its neighbours.

Each measure is compared with a bar that the neighbours set, and that no one of them can move. The
excess, (share - bar) / (1 - bar), estimates how much of the day would have to be foreign to
explain the difference.
"""

import math
import statistics
from collections.abc import Collection, Iterable, Iterator
from dataclasses import replace
from itertools import islice

import pyarrow as pa

from pipeline.checks.dates import FEWEST_EVENTS, LASTING, RECENT_DAYS
from pipeline.checks.measures import Measure, Traffic, measures

WEEK = 7  # days with events
MOST_VOLUME = 5  # times a busy day
LEAST_ROOM = 0.5  # A share that is always near 1, as that of new items in news, says little.
NEARLY_ALL = 0.95  # of the events
NOISE = 3  # standard errors
FEW_USERS, BUSY_PERSON = 3, 500  # In a sparse log, one person often makes a day of so many events.

# By measure: the excess that holds a day, and the reason in words.
LIMITS = {
    "item": (0.3, "Item {name!r} gained {share:.0%} of the events"),
    "item of strangers": (0.15, "Unknown users alone gave item {name!r} {share:.0%} of the events"),
    "user": (0.2, "User {name!r} gained {share:.0%} of the events"),
    "new users": (0.5, "{share:.0%} of the events are by users not seen in the nearest week"),
    "new items": (0.5, "{share:.0%} of the events are on items not seen in the nearest week"),
    "recall of the head": (0.35, "The nearest week's top items miss {share:.0%} of the events"),
    "recall of the body": (0.35, "{share:.0%} of the events are on items that were rarely chosen"),
    "columns": (0.2, "{share:.0%} of the events have a user's id as item, and an item's as user"),
}
NEVER_NORMAL = {"item", "item of strangers", "user", "columns"}
# Under a new scheme of ids, the top id gains its whole share without any concentration.
_RENAMED_BY = {"item": "new items", "item of strangers": "new items", "user": "new users"}

Faults = dict[str, str]
"""By check that a day fails: a sentence that says how."""


class Standard:
    """The days on one side of a day, to which it is compared. The nearest comes last.

    Args:
        ids: what the users and items of each `Traffic` index.
        days: the days so far.
        accepted: the days that a person accepted. One of these is enough to move a bar.
        is_checked: whether the days have passed. If not, up to half of them may be bad.
    """

    def __init__(
        self,
        ids: pa.Array,
        days: Iterable[Traffic] = (),
        accepted: Collection[int] = (),
        is_checked: bool = True,
    ) -> None:
        self.ids, self.days = ids, list(days)
        self._accepted, self._is_checked = accepted, is_checked

    @property
    def is_thin(self) -> bool:
        """Whether it is too little to tell what changes from day to day."""
        return sum(each.is_large for each in self.days[-RECENT_DAYS:]) < LASTING

    @property
    def usual_events(self) -> float:
        return statistics.median(each.events for each in self.days[-RECENT_DAYS:])

    def faults(self, day: Traffic, skipped: int = 0, suspected: Collection[str] = ()) -> Faults:
        """The checks that a day fails.

        Args:
            day: the day to check.
            skipped: how many days lie between it and the standard, which is the staler for them.
            suspected: the checks that the day before failed. Chance is no excuse on these.
        """
        if self.is_thin and sum(each.events for each in self.days[-WEEK:]) < day.events / 2:
            return {}
        found = {} if self.is_thin else self._volume(day)
        measured, usual = measures(day, tuple(self.days[-WEEK:])), self.usual_events
        for name in self._telling():
            measure, (limit, words) = measured[name], LIMITS[name]
            if name != "columns":  # The first hours of a day are uneven, but never swapped.
                limit *= max(usual / day.events, 1)
            if name in suspected:
                measure = replace(measure, trials=day.events)
            else:
                limit = max(limit, FEWEST_EVENTS / day.events)
            # The bar takes long to find. It is at least 0, and at least that of a few checked days.
            few = islice(self._shares(name, skipped), LASTING + 1 if self._is_checked else 0)
            if not (_exceeds(measure, 0, limit) and _exceeds(measure, self._bar(few), limit)):
                continue
            bar = self._bar(self._shares(name, skipped))
            if _exceeds(measure, bar, limit):
                top = str(self.ids[measure.top])[:80] if measure.top >= 0 else ""
                said = words.format(name=top, share=measure.share)
                found[name] = f"{said}, against {bar:.0%} on the days nearby."
        if "item of strangers" in found and ("new users" in found or self._nobody_returns()):
            del found["item of strangers"]  # Where everyone is unknown, a hit looks like a bot.
        return {
            name: reason
            for name, reason in found.items()
            if _RENAMED_BY.get(name) not in found or measured[name].is_sharper
        }

    def _telling(self) -> list[str]:
        """The measures on which these days can set a bar."""
        if self.is_thin:
            return ["item", "item of strangers", "columns"]
        recent = self.days[-RECENT_DAYS:]
        is_sparse = sum(each.visitors < FEW_USERS for each in recent) > len(recent) / 3
        names = LIMITS if self._is_checked else {*NEVER_NORMAL, *_RENAMED_BY.values()}
        return [name for name in LIMITS if name in names and (name != "user" or not is_sparse)]

    def _nobody_returns(self) -> bool:
        return min((share for _, share in self._shares("new users", 0)), default=0) > NEARLY_ALL

    def _volume(self, day: Traffic) -> Faults:
        busy = self._bar((each, each.events) for each in self.days[-RECENT_DAYS:])
        least = BUSY_PERSON if day.visitors < FEW_USERS else 2 * FEWEST_EVENTS
        if day.events <= MOST_VOLUME * max(busy, least):
            return {}
        return {"volume": f"It has {day.events:,} events, against {busy:,} on a busy day nearby."}

    def _shares(self, name: str, skipped: int) -> Iterator[tuple[Traffic, float]]:
        """The measure on each recent day that is large enough, taken across as wide a gap."""
        large = [at for at in range(len(self.days))[1:][-RECENT_DAYS:] if self.days[at].is_large]
        # A small day passes more easily, and must not make its faults the standard.
        full = max(self.usual_events, 3 * FEWEST_EVENTS) if name in NEVER_NORMAL else 1
        for at in large[WEEK - RECENT_DAYS :]:
            day, end = self.days[at], max(at - min(skipped, WEEK), 1)
            share = measures(day, tuple(self.days[max(end - WEEK, 0) : end]))[name].share
            yield day, share * min(day.events / full, 1)

    def _bar(self, values: Iterable[tuple[Traffic, float]]) -> float:
        """The second highest value, or the highest of very few. Of unchecked days, the median."""
        pairs = sorted(values, key=lambda pair: pair[1], reverse=True)
        rank = int(len(pairs) > LASTING) if self._is_checked else len(pairs) // 2
        for at, (day, value) in enumerate(pairs):
            if at == rank or day.day in self._accepted:
                return value
        return 0


def _exceeds(measure: Measure, bar: float, limit: float) -> bool:
    middle = min(max((measure.share + bar) / 2, 0), 1)
    noise = NOISE * math.sqrt(middle * (1 - middle) / measure.trials)
    excess = (measure.share - bar) / max(1 - bar, LEAST_ROOM)
    return measure.share - bar > noise and excess > limit
