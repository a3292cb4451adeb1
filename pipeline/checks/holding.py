"""Decides which days a run checks, and which of them it then holds. A catalogue can be held too."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import pyarrow as pa

from pipeline.checks import samples
from pipeline.checks.dates import FORTNIGHT, RECENT_DAYS
from pipeline.checks.days import WEEK
from pipeline.checks.measures import Traffic
from pipeline.checks.present import Clock, Present
from pipeline.checks.verdicts import faulty_days
from pipeline.events.work import Work
from transforms.arrays import positions_in
from transforms.storage.events import Held, Totals
from transforms.storage.manifest import Manifest, day_name

MATERIAL = 0.1  # the share of an older day that must be new for it to be checked again
RECENT_EVENTS = 2000  # by which a catalogue is judged
MOST_DROPPED = 0.25  # the share of those, on items that are served, that a new one may drop
_FEWEST_DROPPED = 50  # events


def days_to_check(
    base: Manifest, totals: Totals, superseded: dict[int, int], work: Work
) -> list[int]:
    """The days with something new, and the held days that these may excuse."""
    if not work.config.log.time:
        return []
    built, held = {day.number: day.rows for day in base.days}, {h.name: h for h in base.held}
    is_erasing = work.settings["erased"] != base.settings.get("erased")

    def is_new(day: int, rows: int, content: int) -> bool:
        if hold := held.get(day_name(day)):
            is_mended = day in superseded or (rows < hold.rows and not is_erasing)
            is_reached = day in base.waiting
            return (content != hold.rows_hash or is_reached) and (hold.by_check or is_mended)
        if day not in built:
            return True
        new = rows - built[day] + superseded.get(day, 0)
        return new > (0 if day >= base.days[-1].number - 1 else MATERIAL * built[day])

    days = list(totals)
    due = {day for day in days if is_new(day, *totals[day])}
    by_check = {day for day in days if (hold := held.get(day_name(day))) and hold.by_check}
    start = days.index(min(due)) if due else len(days)
    while due and (earlier := by_check.intersection(days[max(start - FORTNIGHT, 0) : start])):
        start = days.index(min(earlier))
    return sorted(due | by_check.intersection(days[start:]))


def judge(
    base: Manifest,
    totals: Totals,
    due: dict[int, float],
    present: Present,
    sampled: list[pa.Table],
    work: Work,
) -> tuple[dict[int, Held], pa.Array]:
    """Checks the days that are due. Returns all holds by day, and the accepted `recent_items`.

    Args:
        base: the last manifest.
        totals: the days that the event store has events in use for, up to the present.
        due: the days to check, each with the share of it that `sampled` holds.
        present: how far the log has come.
        sampled: from `samples.of_task`.
        work: this run.
    """
    names = {each.name: each for each in base.held}
    before = {
        day: names[name] for day in totals | present.waiting if (name := day_name(day)) in names
    }
    held = {day: hold for day, hold in before.items() if day in totals and day not in due}
    rate = _neighbours(base, totals.keys() - held.keys() - due.keys(), list(due))
    rows = [
        samples.of_stored_days(base, rate, work),
        samples.of_new_days(sampled, not work.config.exclude_seen),
    ]
    ids, days = samples.as_traffic(pa.concat_tables(rows), rate | due)
    accepted = {day.day for day in days if day_name(day.day) in base.accepted}
    # Days that passed once are not judged again when they are rebuilt, or no longer expired.
    is_rebuilt = base.present and not base.days
    first = Clock(base.present, work.timezone).day() + 1 if is_rebuilt else base.expired_before
    judged = {day for day in due if day >= first or day in before} - accepted
    faults = faulty_days(ids, days, judged, held, accepted)
    reasons = {day: tuple(found.values()) for day, found in faults.items()}
    reasons |= {day: (doubt,) for day, doubt in present.doubts.items()}
    for day, said in reasons.items():
        run = before[day].run if day in before and before[day].by_check else work.run
        held[day] = Held(day_name(day), said, run=run)
    sizes = present.waiting | totals
    held = {
        day: replace(held[day], rows=sizes[day][0], rows_hash=sizes[day][1]) for day in sorted(held)
    }
    return held, recent_items(ids, [day for day in days if day.day not in held])


def _neighbours(base: Manifest, passed: set[int], due: list[int]) -> dict[int, float]:
    """The built days around those to check, and the newest, each with the share to sample."""
    stored = [day for day in base.days if day.number in passed]
    wanted = set(stored[-WEEK:])
    for at in set(np.searchsorted([day.number for day in stored], due)):
        wanted.update(stored[max(at - RECENT_DAYS, 0) : at + RECENT_DAYS])
    return samples.rates({day.number: day.examples for day in wanted}, len(due))


def recent_items(ids: pa.Array, passed: Sequence[Traffic]) -> pa.Array:
    """The item of each event of the newest days."""
    recent = [np.zeros(0, np.int32)]
    for traffic in reversed(passed[-WEEK:]):
        if sum(map(len, recent)) < RECENT_EVENTS:
            recent.append(traffic.items)
    return ids.take(np.concatenate(recent))


def catalogue_fault(recent: pa.Array, served: pa.Array, listed: pa.Array) -> str | None:
    """Why the catalogue should be held, or None.

    Args:
        recent: the item of each recent event.
        served: the ids of the catalogue in use.
        listed: the ids of the new one.
    """
    was, now = (positions_in(recent, ids) >= 0 for ids in (served, listed))
    # What the new items bring makes up for what the old ones take, as on a news site.
    lost = int(was.sum() - now.sum())
    if lost < _FEWEST_DROPPED or lost <= MOST_DROPPED * was.sum():
        return None
    dropped = np.sum(positions_in(served, listed) < 0)
    return (
        f"It drops {dropped:,} of the {len(served):,} items, and with them "
        f"{lost / was.sum():.0%} of the recent events."
    )
