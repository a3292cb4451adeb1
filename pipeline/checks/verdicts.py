"""Goes through the days in order, and tells a bad day from the first day of a lasting change."""

from collections.abc import Collection, Sequence

import pyarrow as pa

from pipeline.checks.dates import LASTING, RECENT_DAYS
from pipeline.checks.days import NEVER_NORMAL, Faults, Standard
from pipeline.checks.measures import Traffic

_FEWEST_TO_CLEAR = 60  # events of a day whose passing shows that a fault has ended


def faulty_days(
    ids: pa.Array,
    days: Sequence[Traffic],
    due: Collection[int],
    held: Collection[int] = (),
    accepted: Collection[int] = (),
) -> dict[int, Faults]:
    """The days to hold, of those that are `due`. Each that passes counts for those after it.

    Args:
        ids: what the users and items of each `Traffic` index.
        days: the days to check and their neighbours, in order.
        due: the days to check.
        held: the days that stay held, of which `days` has no sample.
        accepted: the days that a person accepted.
    """
    past, found = Standard(ids, accepted=accepted), dict[int, Faults]()
    changed: list[Traffic] = []  # the latest days, while only growth or new ids hold them
    suspected: set[str] = set()

    def skipped(first: Traffic, last: Traffic) -> int:
        return sum(first.day < day < last.day for day in (*held, *found))

    for at, day in enumerate(days):
        faults = {}
        if day.day in due and day.is_large:
            if past.days:
                faults = past.faults(day, skipped(past.days[-1], day), suspected)
            if past.is_thin and not faults:
                faults = _opening_faults(ids, day, days[at + 1 : at + 1 + RECENT_DAYS])
        if faults:
            found[day.day], suspected = faults, NEVER_NORMAL & faults.keys()
        elif not past.days or day.events >= max(past.usual_events / 2, _FEWEST_TO_CLEAR):
            past.days.append(day)
            changed, suspected = [], set()
        elif not suspected or day.day in accepted:  # A quiet day may share the fault unnoticed.
            past.days.append(day)

        if faults and not suspected:
            changed = [each for each in changed if found[each.day].keys() & faults.keys()] + [day]
        if len(changed) == LASTING:  # The new normal.
            past.days = sorted(past.days + changed, key=lambda each: each.day)
            while changed:
                del found[changed.pop().day]

    for day in days:
        if day.day in found:
            later = [each for each in past.days if each.day > day.day][:RECENT_DAYS]
            future = Standard(ids, reversed(later))
            if not future.is_thin and _fits(day, found[day.day], future, skipped(day, later[0])):
                del found[day.day]
    return found


def _opening_faults(ids: pa.Array, day: Traffic, later: Sequence[Traffic]) -> Faults:
    """A day without a past is compared with those that follow. Its ids may differ from theirs."""
    future = Standard(ids, reversed(later), is_checked=False)
    faults = {} if future.is_thin else future.faults(day)
    return {name: faults[name] for name in faults if name in NEVER_NORMAL or name == "volume"}


def _fits(day: Traffic, faults: Faults, future: Standard, skipped: int) -> bool:
    """Whether, with hindsight, a day is like the good ones after it, and only the first of them."""
    failed = future.faults(day, skipped, NEVER_NORMAL & faults.keys())
    return "columns" not in faults and (NEVER_NORMAL | faults.keys()).isdisjoint(failed)
