"""Events without their histories, many days to a file: what later runs and stages read."""

from collections.abc import Iterator

import pyarrow as pa
import pyarrow.compute as pc

from pipeline.plan import Layout
from pipeline.work import Work
from transforms.manifest import Span


def write_span(work: Work, stem: str, rows: pa.Table, identity: object) -> Span:
    days, times = (pc.min_max(rows[name]).as_py() for name in ("day", "time"))
    file = work.store.write(work.name(stem, identity), rows)
    return Span(file, days["min"], days["max"], times["min"], times["max"])


def kept_part(span: Span, work: Work, stem: str, layout: Layout) -> Iterator[Span]:
    """What remains of a span without the days that have expired or are being built again."""
    if layout.first_day <= span.first_day and span.last_day < layout.since:
        yield span
    elif max(layout.first_day, span.first_day) <= min(span.last_day, layout.since - 1):
        rows = work.store.read(span.file)
        day = rows["day"].to_numpy()
        rows = rows.filter((day >= layout.first_day) & (day < layout.since))
        if len(rows):
            yield write_span(work, stem, rows, span.file)
