"""Decides which days a run checks, and which it then holds."""

from dataclasses import dataclass, replace

import numpy as np
import pyarrow as pa

from pipeline.checks import samples
from pipeline.checks.dates import RECENT_DAYS
from pipeline.checks.days import WEEK, RecentPast
from pipeline.preprocess.work import Work
from transforms.storage.decisions import Held
from transforms.storage.events import Totals
from transforms.storage.manifest import Manifest, day_name

MATERIAL = 0.1  # the share of an older day that must be new for it to be checked again
RECENT_EVENTS = 2000  # by which a catalogue is judged


@dataclass(frozen=True)
class Verdicts:
    held: dict[int, Held]  # by day
    recent_items: pa.Array  # the item of each of the newest accepted events


def days_to_check(
    base: Manifest, totals: Totals, superseded: dict[int, int], work: Work
) -> list[int]:
    """The days with something new. A first run has no past to compare with, and checks none."""
    if not base.days:
        return []
    built, held = {day.number: day.rows for day in base.days}, {h.name: h for h in base.held}
    accepted, newest = set(base.accepted), base.days[-1].number
    is_erasing = work.settings["erased"] != base.settings["erased"]

    def is_due(day: int, rows: int, content: int) -> bool:
        if hold := held.get(day_name(day)):
            is_mended = day in superseded or (rows < hold.rows and not is_erasing)
            return content != hold.rows_hash and (hold.by_check or is_mended)
        if day not in built:
            return True
        new = rows - built[day] + superseded.get(day, 0)
        return new > (0 if day >= newest - 1 else MATERIAL * built[day])

    return [
        day
        for day, total in totals.items()
        if day > base.days[0].number and day_name(day) not in accepted and is_due(day, *total)
    ]


def judge(
    base: Manifest, totals: Totals, due: dict[int, float], sampled: list[pa.Table], work: Work
) -> Verdicts:
    """Goes through the days in order, so that each one that passes counts for those after it.

    Args:
        base: the last manifest.
        totals: the days that the event store has events in use for.
        due: the days to check, each with the share of it that `sampled` holds.
        sampled: from `samples.of_task`.
        work: this run.
    """
    names = {each.name: each for each in base.held}
    before = {day: names[name] for day in totals if (name := day_name(day)) in names}
    stored = [d for d in base.days if d.number in totals and d.number not in before | due]
    first = int(np.searchsorted([day.number for day in stored], min(due, default=2**30)))
    wanted = stored[max(first - (RECENT_DAYS if due else WEEK), 0) :]
    rate = samples.rates({day.number: day.examples for day in wanted}, len(due) + len(wanted))
    rows = [
        samples.of_stored_days(base, rate, work),
        samples.of_new_days(sampled, not work.config.exclude_seen),
    ]
    ids, days = samples.as_traffic(pa.concat_tables(rows), rate | due)
    past, held = RecentPast(ids, list(totals)), dict(before)
    for traffic in days:
        day = traffic.day
        if day in due and past.days:
            held.pop(day, None)
            if reasons := past.faults(traffic):
                run = before[day].run if day in before and before[day].by_check else work.run
                held[day] = Held(day_name(day), tuple(reasons), run=run)
        if day not in held:
            past.add(traffic)
    held = {
        day: replace(held[day], rows=totals[day][0], rows_hash=totals[day][1])
        for day in sorted(held)
    }
    return Verdicts(held, recent_items(past))


def recent_items(past: RecentPast) -> pa.Array:
    """The item of each event of the newest days."""
    recent = [np.zeros(0, np.int32)]
    for traffic in reversed(past.days[-WEEK:]):
        if sum(map(len, recent)) < RECENT_EVENTS:
            recent.append(traffic.items)
    return past.ids.take(np.concatenate(recent))
