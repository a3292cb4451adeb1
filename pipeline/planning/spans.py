"""Events without their histories, many days to a file: what later runs and stages read."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from pipeline.events.work import Work
from pipeline.planning.plan import Layout, Plan
from transforms import holdout
from transforms.activity import Activity
from transforms.holdout import Tail
from transforms.storage.manifest import Manifest, Span

_SUMMARISED = ["user", "item", "seed_item", "day", "time", "label"]


@dataclass(frozen=True)
class Summary:
    """What a run needs to know of some days, without their events."""

    users: Activity
    items: Activity
    tail: Tail
    recent_items: pa.Array = field(default_factory=lambda: pa.array([], pa.large_string()))

    @staticmethod
    def of(rows: pa.Table) -> "Summary":
        user, item, seed_item, day, time, label = (rows[name].to_numpy() for name in _SUMMARISED)
        items = Activity.of(np.append(item, seed_item), np.tile(day, 2))
        return Summary(Activity.of(user, day), items, Tail.of(time[label]))

    @staticmethod
    def merge(summaries: Iterable["Summary"]) -> "Summary":
        parts = list(summaries)
        return Summary(
            Activity.merge(part.users for part in parts),
            Activity.merge(part.items for part in parts),
            Tail.merge(part.tail for part in parts),
        )


def summary_of_kept(plan: Plan, base: Manifest, spans: list[Span], work: Work) -> Summary:
    """Of the days that are kept. It reads their newest events only."""
    layout = plan.layout
    if base.activity:
        users, items = (
            Activity.read(work.store, base.activity[name]).within(layout.first_day, layout.since)
            for name in ("users", "items")
        )
    else:  # A first run has none, and a damaged one is forgotten.
        found = Summary.merge([])
        for span in spans:
            found = Summary.merge([found, Summary.of(work.store.read(span.file, _SUMMARISED))])
        users, items = found.users, found.items
    return Summary(users, items, _tail(spans, work), plan.recent_items)


def _tail(spans: list[Span], work: Work) -> Tail:
    """Stops at a day's end, once more events could no longer change the hold-outs."""
    tails, events, days = [], 0, set[int]()
    for span in sorted(spans, key=lambda span: span.last_day, reverse=True):
        if events >= holdout.DECISIVE_EVENTS and len(days) > 2 and span.last_day not in days:
            break
        time, label = (c.to_numpy() for c in work.store.read(span.file, ["time", "label"]).columns)
        tails.append(Tail.of(time[label]))
        events, days = events + tails[-1].events, days | {span.last_day}
    return Tail.merge(reversed(tails))


def write_span(work: Work, stem: str, rows: pa.Table, identity: object) -> Span:
    days, times = (pc.min_max(rows[name]).as_py() for name in ("day", "time"))
    file = work.store.write(work.name(stem, identity), rows)
    return Span(file, days["min"], days["max"], times["min"], times["max"])


def kept_parts(base: Manifest, kind: str, work: Work, layout: Layout) -> Iterator[Span]:
    """What remains of the "spans" or "duplicates" without the days that expire or are built."""
    for span in getattr(base, kind):
        if layout.first_day <= span.first_day and span.last_day < layout.since:
            yield span
        elif max(layout.first_day, span.first_day) <= min(span.last_day, layout.since - 1):
            rows = work.store.read(span.file)
            day = rows["day"].to_numpy()
            rows = rows.filter((day >= layout.first_day) & (day < layout.since))
            if len(rows):
                yield write_span(work, f"index/{kind}", rows, span.file)
