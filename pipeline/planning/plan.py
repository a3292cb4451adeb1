"""Decides which days to build, and how to share them among workers."""

import math
from dataclasses import dataclass, replace

import numpy as np
import pyarrow as pa

from configs.errors import UserError
from pipeline.checks.holding import judge
from pipeline.events.sources import without_renamed
from pipeline.events.work import Work
from pipeline.planning.inventory import Inventory
from transforms.storage.events import Held, Source, Totals, rows_by_day
from transforms.storage.manifest import Manifest

MOST_EVENT_TYPES = 1000
_FAR = 2**30  # days
_MOST_CHUNKS = 64  # that a task of `data.task_events` is cut into


@dataclass(frozen=True)
class Layout:
    """Days from `first_day` are kept until `since`. The later `days` are built."""

    first_day: int
    since: int
    days: np.ndarray
    spans: np.ndarray  # for each day: its first span. Small days share one.
    parts: np.ndarray  # for each day: how many spans, and so shards, it is cut into
    task_events: int
    new_rows: int
    kept_rows: int
    event_types: list[str]
    last_time: int | None = None  # where later rows wait
    buckets: int = 0  # groups of users, whose histories one worker builds. See `with_buckets`.


@dataclass(frozen=True)
class Plan:
    inventory: Inventory
    held: dict[int, Held]  # by day
    recent_items: pa.Array  # the item of each of the newest accepted events
    sources: list[Source]
    totals: Totals  # of each day of the data set
    expired_before: int
    layout: Layout


def make_plan(inventory: Inventory, base: Manifest, sampled: list[pa.Table], work: Work) -> Plan:
    """Checks the new days, applies retention, and finds the first day that changed."""
    data = work.config.data
    held, recent = judge(base, inventory.totals, inventory.due, inventory.present, sampled, work)
    totals = {day: total for day, total in inventory.totals.items() if day not in held}
    if not totals:
        raise UserError("Every day of the log is held. Let one in with `towerline accept`.")
    expired_before = -_FAR
    sources = inventory.sources
    if data.retention_days:
        expired_before = inventory.present.first_day_kept(totals, base, data.retention_days)
        oldest = min(min(segment.days) for source in sources for segment in source.segments)
        if expired_before <= oldest and base.expired_before == -_FAR:
            expired_before = -_FAR  # Until a day has expired, an earlier file may be the right one.
        sources = without_renamed(sources, inventory.paths, expired_before)
    totals = {day: total for day, total in totals.items() if day >= expired_before}
    built = {
        day.number: (day.rows, day.rows_hash) if day.shards else (0, 0)
        for day in base.days
        if day.number >= expired_before
    }
    # A day's events are in the histories of all later days, which are therefore built again too.
    since = min((day for day in totals | built if totals.get(day) != built.get(day)), default=_FAR)
    layout = _layout(rows_by_day(totals), since, data.task_events, _event_types(base, sources))
    if inventory.present.waiting:
        layout = replace(layout, last_time=inventory.present.time)
    return Plan(inventory, held, recent, sources, totals, expired_before, layout)


def task_size(rows: int, task_events: int) -> int:
    """How many rows one worker takes at a time.

    Each task hands a chunk to each worker of the next step, so there are (rows / size)² chunks.
    On a large log the size grows with the root of the rows, which keeps their number linear.
    """
    return max(task_events, math.isqrt(rows * task_events // _MOST_CHUNKS))


def _event_types(base: Manifest, sources: list[Source]) -> list[str]:
    met = {name for s in sources if s.is_used for part in s.segments for name in part.event_types}
    if len(met) > MOST_EVENT_TYPES:
        raise UserError(
            f"`log.event` names a column with over {MOST_EVENT_TYPES:,} values, such as "
            f"{max(met)[:60]!r}. It should hold a few types, such as view and purchase."
        )
    return [*base.event_types, *sorted(met - set(base.event_types))]


def _layout(rows: dict[int, int], since: int, task_events: int, event_types: list[str]) -> Layout:
    days = [day for day in rows if day >= since]
    new = sum(rows[day] for day in days)
    size = task_size(new, task_events)
    spans, parts = [], [math.ceil(rows[day] / size) for day in days]
    span, held = 0, 0
    for day in days:
        if held + rows[day] > size:
            span, held = span + math.ceil(held / size), 0
        spans.append(span)
        held += rows[day]
    arrays = np.array(days), np.array(spans), np.array(parts)
    return Layout(min(rows), since, *arrays, size, new, sum(rows.values()) - new, event_types)
