"""What the event store holds once the new files are in it, counted by day."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass

import pyarrow as pa

from configs.errors import UserError
from pipeline.checks import holding, samples
from pipeline.checks.present import Clock, Present, find_present
from pipeline.events import segments, set_aside
from pipeline.events.parts import across_files
from pipeline.events.sources import FileHistory, without_renamed
from pipeline.events.work import Work
from transforms.reading import stray_days
from transforms.storage.events import Source, Totals, added_up, rows_by_day
from transforms.storage.manifest import Manifest, day_name, summed


@dataclass(frozen=True)
class Inventory:
    sources: list[Source]
    paths: set[str]  # of the raw files that exist
    totals: Totals  # of the rows that are not superseded, withdrawn, stray or waiting
    strays: set[int]  # the days that lie far from all others
    present: Present
    superseded: dict[int, int]  # by this run
    due: dict[int, float]  # the days to check, each with the share of it to sample
    notes: list[str]


def take_inventory(
    base: Manifest, settled: list[FileHistory], work: Work, raw: dict[str, bool]
) -> Inventory:
    """`raw` tells of each path that exists whether this run has read it."""
    log = work.config.log
    settled = across_files(settled, work, raw)
    sources = sorted((source for each in settled for source in each.sources), key=source_order)
    set_aside.check_share(work, [s for s in sources if raw.get(s.path) and s.is_current])
    sources = without_renamed(sources, set(raw), base.expired_before)
    totals = in_use(sources, work)
    strays = stray_days(rows_by_day(totals), log.max_gap_days)
    totals = {day: total for day, total in totals.items() if day not in strays}
    if not totals and any(source.segments for source in sources):
        raise UserError("That would leave no event in the data set, so nothing was changed.")
    if not totals:
        reasons = summed(*(source.set_aside for source in sources))
        raise UserError(
            f"No row of {log.path} is left to learn from. Set aside: "
            f"{set_aside.summary(reasons) or 'none'}. Check the files and the `log` settings."
        )
    present = _present(base, sources, totals, work)
    totals = added_up([totals], [present.waiting])
    superseded = sum((each.superseded for each in settled if each.superseded), Counter[int]())
    due = holding.days_to_check(base, totals, superseded, work)
    rates = samples.rates({day: totals[day][0] for day in due}, len(due))
    notes = sorted(note for each in settled for note in each.notes)
    return Inventory(sources, set(raw), totals, strays, present, superseded, rates, notes)


def _present(base: Manifest, sources: list[Source], totals: Totals, work: Work) -> Present:
    if not work.config.log.time:
        return Present()

    def read(days: list[int]) -> Iterator[pa.Table]:
        for task in segments.tasks(sources, days, work.config.data.task_events):
            yield segments.read_task(task, work, days, ["day", "time", "key"])

    files = [rows_by_day(source.totals) for source in sources if source.is_used]
    return find_present(totals, files, read, base, Clock(work.clock, work.timezone))


def in_use(sources: list[Source], work: Work) -> Totals:
    """The rows that are neither superseded nor withdrawn."""
    used = [segment for source in sources if source.is_used for segment in source.segments]
    totals = added_up((each.events for each in used), (each.withdrawn for each in used))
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
