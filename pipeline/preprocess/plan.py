"""Decides, from counts alone, which days to build and how to share them among workers."""

import math
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from configs.errors import UserError
from pipeline.events import set_aside
from pipeline.events.segments import day_totals
from pipeline.events.sources import without_renamed
from pipeline.preprocess.work import Work
from transforms.reading import stray_days
from transforms.storage.manifest import Manifest, Source, summed
from transforms.storage.store import Stored

_FAR = 2**30  # days
_FEW_ROWS = 0.05  # of a usual day

Task = list[tuple[str, Stored]]  # segments of the event store, each with its raw file's path


@dataclass(frozen=True)
class Layout:
    """Days from `first_day` are kept until `since`. The later `days` are built."""

    first_day: int
    since: int
    days: np.ndarray
    spans: np.ndarray  # for each day: its first span. Small days share one.
    parts: np.ndarray  # for each day: how many spans, and so shards, it is cut into
    buckets: int  # groups of users, whose histories one worker builds
    event_types: list[str]


@dataclass(frozen=True)
class Plan:
    sources: list[Source]
    totals: dict[int, tuple[int, int]]  # the rows and content hash of each day of the data set
    strays: set[int]
    expired_before: int
    layout: Layout


def make_plan(base: Manifest, sources: list[Source], work: Work, raw: dict[str, bool]) -> Plan:
    """`raw` tells of each path that exists whether this run has read it."""
    log, data = work.config.log, work.config.data
    sources = sorted(sources, key=lambda source: (source.path, source.modified))
    set_aside.check_share(work, [s for s in sources if raw.get(s.path) and not s.overwritten])
    totals, strays = _real_days(sources, log.max_gap_days)
    if not totals:
        reasons = summed(*(source.set_aside for source in sources))
        raise UserError(
            f"No row of {log.path} is left to learn from. Set aside: "
            f"{set_aside.summary(reasons) or 'none'}. Check the files and the `log` settings."
        )
    expired_before = _newest_day(totals) + 1 - (data.retention_days or _FAR)
    sources = without_renamed(sources, set(raw), expired_before)
    totals, strays = _real_days(sources, log.max_gap_days)
    totals = {day: total for day, total in totals.items() if day >= expired_before}
    built = {d.number: (d.rows, d.rows_hash) for d in base.days if d.number >= expired_before}
    # A day's events are in the histories of all later days, which are therefore built again too.
    since = min((day for day in totals | built if totals.get(day) != built.get(day)), default=_FAR)
    rows = {day: count for day, (count, _) in totals.items()}
    met = {name for source in sources for part in source.segments for name in part.event_types}
    event_types = [*base.event_types, *sorted(met - set(base.event_types))]
    layout = _layout(rows, since, data.task_events, event_types)
    return Plan(sources, totals, strays, expired_before, layout)


def _real_days(sources: list[Source], max_gap: int) -> tuple[dict[int, tuple[int, int]], set[int]]:
    totals = day_totals(segment for source in sources for segment in source.segments)
    strays = stray_days({day: rows for day, (rows, _) in totals.items()}, max_gap)
    return {day: total for day, total in totals.items() if day not in strays}, strays


def _newest_day(totals: dict[int, tuple[int, int]]) -> int:
    """It passes over a few rows dated ahead of the rest, which must not make real days expire."""
    rows = np.array([count for count, _ in totals.values()])
    usual = np.average(rows, weights=rows)  # The size of the average row's day.
    return list(totals)[-1 - np.searchsorted(np.cumsum(rows[::-1]), _FEW_ROWS * usual)]


def _layout(rows: dict[int, int], since: int, task_events: int, event_types: list[str]) -> Layout:
    days = [day for day in rows if day >= since]
    spans, parts = [], [math.ceil(rows[day] / task_events) for day in days]
    span, held = 0, 0
    for day in days:
        if held + rows[day] > task_events:
            span, held = span + math.ceil(held / task_events), 0
        spans.append(span)
        held += rows[day]
    buckets = math.ceil(sum(rows.values()) / task_events)
    return Layout(
        min(rows), since, np.array(days), np.array(spans), np.array(parts), buckets, event_types
    )


def load_tasks(plan: Plan, task_events: int) -> Iterator[Task]:
    """The segments that hold days to build, in groups of a useful size."""
    wanted = set(plan.layout.days.tolist())
    task, held = [], 0
    for source in plan.sources:
        for segment in source.segments:
            if not wanted.isdisjoint(segment.days):
                task.append((source.path, segment.file))
                held += sum(rows for rows, _ in segment.days.values())
            if held >= task_events:
                yield task
                task, held = [], 0
    if task:
        yield task
