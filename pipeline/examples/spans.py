"""Events without their histories, many days to a file: what later runs and stages read."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from pipeline.preprocess.plan import Layout
from pipeline.preprocess.work import Work
from transforms.holdout import Tail
from transforms.storage.manifest import Span


@dataclass(frozen=True)
class Summary:
    """What a run needs to know of the days that it keeps."""

    items: np.ndarray  # the identities that occur
    tail: Tail
    users: np.ndarray

    def catalogue_fault(self, served: pa.Array, listed: pa.Array) -> str | None:
        return None

    @staticmethod
    def of(span: Span, work: Work) -> "Summary":
        columns = work.store.read(span.file, ["item", "seed_item", "time", "label", "user"])
        item, seed_item, time, label, user = (column.to_numpy() for column in columns)
        return Summary(
            np.append(item, seed_item[seed_item >= 0]),
            Tail.of(time[label]),
            np.unique(user[user >= 0]),
        )

    @staticmethod
    def merge(summaries: Iterable["Summary"]) -> "Summary":
        parts = [Summary(np.zeros(0, np.int32), Tail(), np.zeros(0, np.int32)), *summaries]
        counts = np.bincount(np.concatenate([part.items for part in parts]))
        return Summary(
            np.flatnonzero(counts),
            Tail.merge(part.tail for part in parts),
            np.unique(np.concatenate([part.users for part in parts])),
        )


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
