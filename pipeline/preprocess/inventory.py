"""What the event store holds once the new files are in it, counted by day."""

from collections import Counter
from dataclasses import dataclass

from configs.errors import UserError
from pipeline.checks import holding, samples
from pipeline.checks.dates import days_ahead
from pipeline.events import set_aside
from pipeline.events.sources import Settled, without_renamed
from pipeline.preprocess.work import Work
from transforms.reading import stray_days
from transforms.storage.events import Source, Totals, added_up, rows_by_day
from transforms.storage.manifest import Manifest, day_name, summed


@dataclass(frozen=True)
class Inventory:
    sources: list[Source]
    paths: set[str]  # of the raw files that exist
    totals: Totals  # of the rows that are not superseded, withdrawn or stray
    strays: Totals
    superseded: dict[int, int]  # by this run
    due: dict[int, float]  # the days to check, each with the share of it to sample
    notes: list[str]


def take_inventory(
    base: Manifest, settled: list[Settled], work: Work, raw: dict[str, bool]
) -> Inventory:
    """`raw` tells of each path that exists whether this run has read it."""
    log = work.config.log
    sources = sorted((source for each in settled for source in each.sources), key=source_order)
    set_aside.check_share(work, [s for s in sources if raw.get(s.path) and s.is_current])
    sources = without_renamed(sources, set(raw), base.expired_before)
    totals = in_use(sources, work)
    rows, held = rows_by_day(totals), {each.name for each in base.held}
    stray = stray_days(rows, log.max_gap_days)
    stray |= days_ahead(
        {d: n for d, n in rows.items() if d not in stray and day_name(d) not in held}
    )
    strays = {day: totals.pop(day) for day in sorted(stray)}
    if not totals and any(source.segments for source in sources):
        raise UserError("That would leave no event in the data set, so nothing was changed.")
    if not totals:
        reasons = summed(*(source.set_aside for source in sources))
        raise UserError(
            f"No row of {log.path} is left to learn from. Set aside: "
            f"{set_aside.summary(reasons) or 'none'}. Check the files and the `log` settings."
        )
    superseded = sum((each.superseded for each in settled if each.superseded), Counter[int]())
    due = holding.days_to_check(base, totals, superseded, work)
    rates = samples.rates({day: rows[day] for day in due}, len(due))
    notes = sorted(note for each in settled for note in each.notes)
    return Inventory(sources, set(raw), totals, strays, superseded, rates, notes)


def in_use(sources: list[Source], work: Work) -> Totals:
    """The rows that are neither superseded nor withdrawn."""
    segments = [segment for source in sources if source.is_used for segment in source.segments]
    totals = added_up((each.events for each in segments), (each.withdrawn for each in segments))
    withdrawn = {each.day for each in work.withdrawals}
    return {day: total for day, total in totals.items() if day_name(day) not in withdrawn}


def source_order(source: Source) -> tuple[object, ...]:
    """By path, and then oldest first."""
    return (
        source.path,
        source.version,
        source.is_current,
        source.state,
        source.withdrawn,
        source.modified,
    )
