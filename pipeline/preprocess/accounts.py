"""Accounts for the stored rows that the data set does not use, and calls out what is unusual."""

import statistics
from collections import Counter

from pipeline.events import set_aside
from pipeline.events.work import Work
from pipeline.planning.inventory import in_use
from pipeline.planning.plan import Plan
from transforms.storage.events import Source, added_up, rows_by_day
from transforms.storage.manifest import Manifest, StoredDay, day_name, summed

LOW_VOLUME = 0.2  # of the median of the four weeks before
_FEWEST_DAYS, _FEWEST_EVENTS = 3, 50  # below which a log has no usual volume
_MOST_NOTES = 5  # about rewritten files


def unused(
    plan: Plan, sources: list[Source], days: list[StoredDay], base: Manifest, work: Work
) -> tuple[dict[str, int], dict[str, tuple[int, int]]]:
    """The manifest's `rows_set_aside` and `taken_out`."""

    def rows(chosen: list[Source]) -> Counter[int]:
        return Counter(rows_by_day(added_up(s.events for each in chosen for s in each.segments)))

    used = Counter(rows_by_day(in_use(sources, work)))
    superseded = rows([source for source in sources if source.state == "superseded"])
    withdrawn = rows(sources) - superseded - used
    held = Counter({day: hold.rows for day, hold in plan.held.items() if used[day]})
    waiting = _waiting(plan)
    reasons = {
        set_aside.DUPLICATE: sum(day.rows - day.examples for day in days),
        set_aside.STRAY: sum(used[day] for day in plan.inventory.strays) + waiting.total(),
        "superseded": superseded.total(),
        "withdrawn": withdrawn.total(),
        "held": held.total(),
    }
    # Rows that wait after they were built may have been learned, and are then unlearned.
    built = {day.number for day in base.days if day.rows > plan.totals.get(day.number, (0, 0))[0]}
    held.update({d: n for d, n in waiting.items() if d in built or day_name(d) in base.taken_out})
    taken_out = {
        day_name(day): (superseded[day], withdrawn[day] + held[day])
        for day in sorted(superseded + withdrawn + held)
    }
    return summed(*(source.set_aside for source in sources), reasons), taken_out


def _waiting(plan: Plan) -> Counter[int]:
    """The rows after the present, apart from those of the days that are held for their date."""
    present = plan.inventory.present
    return Counter({d: n for d, (n, _) in present.waiting.items() if d not in present.doubts})


def added(plan: Plan, days: list[StoredDay], base: Manifest) -> int:
    """The events that the data set has and did not have before."""
    had = {d.number: d.examples - plan.inventory.superseded.get(d.number, 0) for d in base.days}
    return sum(max(day.examples - max(had.get(day.number, 0), 0), 0) for day in days)


def notes(plan: Plan, days: list[StoredDay], base: Manifest, log_path: str) -> list[str]:
    found = plan.inventory.notes[:_MOST_NOTES]
    if more := len(plan.inventory.notes) - len(found):
        found.append(f"There are {more:,} more such changes to files.")
    outside = [s.path for s in plan.sources if s.is_used and s.path not in plan.inventory.paths]
    if base.log_path != log_path and outside and plan.inventory.paths:
        found.append(
            f"The events of {len(set(outside)):,} files outside the new log.path, such as "
            f"{outside[0]}, are kept. `towerline withdraw` takes a file out. Choose another "
            "`output` if this is a different log."
        )
    if waiting := _waiting(plan):
        found.append(
            f"Rows dated ahead of the log or of this machine's clock: {waiting.total():,}, "
            f"up to {day_name(max(waiting))}. They come in by themselves once they are reached."
        )
    return _low_volume(days, base) + found


def _low_volume(days: list[StoredDay], base: Manifest) -> list[str]:
    """Calls out each day that is new or changed and small; on a first run, the newest alone."""
    seen = {(day.number, day.examples) for day in base.days or days[:-1]}
    found = []
    for at, day in enumerate(days):
        if at >= _FEWEST_DAYS and (day.number, day.examples) not in seen:
            usual = statistics.median(earlier.examples for earlier in days[max(at - 28, 0) : at])
            if usual >= _FEWEST_EVENTS and day.examples < LOW_VOLUME * usual:
                found.append(
                    f"{day_name(day.number)} has {day.examples:,} events, against a usual "
                    f"{usual:,.0f}. If it is still filling, a later run will complete it."
                )
    return found
