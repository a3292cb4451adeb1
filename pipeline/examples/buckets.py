"""One bucket of users: drops duplicates, builds histories, and sends the events to their days."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa
from apache_beam.pvalue import TaggedOutput

from pipeline.events.shuffle import Chunk, bounded, shuffling
from pipeline.events.work import Work
from pipeline.examples.loading import past_columns
from pipeline.planning.plan import Layout
from pipeline.planning.spans import Summary, write_span
from transforms.arrays import groups, run_starts
from transforms.hashing import numbered
from transforms.histories import Histories, point_in_time

_DAY = np.uint64(86_400_000_000)


@dataclass(frozen=True, order=True)
class Part:
    """One bucket's events for one span. Their `starts` and `stops` point into `items`."""

    rows: Chunk
    items: Chunk


def build_histories(
    bucket_chunks: tuple[int, Iterable[Chunk]], work: Work, layout: Layout
) -> Iterator[Any]:
    """Yields parts by span number, and the tagged outputs `duplicates` and `summaries`."""
    bucket, tables = bucket_chunks[0], [chunk.open() for chunk in sorted(bucket_chunks[1])]
    new = [table for table in tables if "key" in table.column_names]
    if not new:
        return
    rows = _with_final_keys(pa.concat_tables(new).combine_chunks(), work)
    order = time_order(rows)
    is_first = run_starts(rows["key"].to_numpy()[order], rows["time"].to_numpy()[order])
    if not is_first.all():
        repeated = rows.select(["source", "user", "item", "time", "day"]).take(order[~is_first])
        repeated = repeated.set_column(0, "source", repeated["source"].cast(pa.string()))
        yield TaggedOutput("duplicates", write_span(work, "index/duplicates", repeated, bucket))
    rows = rows.drop_columns(["source", "source_number"]).take(order[is_first])
    yield TaggedOutput("summaries", Summary.of(rows))

    earlier = [table for table in tables if "key" not in table.column_names]
    histories, repeat = _with_past(
        rows.select(past_columns(layout)), earlier, work.config.data.history
    )
    rows = rows.append_column("repeat", [repeat])
    day = np.searchsorted(layout.days, rows["day"].to_numpy())
    parts = []
    row_bytes = rows.nbytes / len(rows) + work.config.data.history * histories.items.itemsize
    with shuffling(work, bucket) as pack:
        for span, every in groups(layout.spans[day] + bucket % layout.parts[day]):
            for at in bounded(every, row_bytes):
                own = histories.take(at)
                events = rows.take(at).append_column("starts", [own.starts])
                events = events.append_column("stops", [own.stops])
                parts.append((span, Part(pack(events), pack(pa.table({"item": own.items})))))
    yield from parts


def _with_final_keys(rows: pa.Table, work: Work) -> pa.Table:
    """Where repeats matter, a file's copies of a row become events of their own.

    In a log without times, an event's key then gives it a seeded one.
    """
    key = rows["key"].to_numpy()
    if not work.config.exclude_seen:
        key = numbered(key, rows["source_number"].to_numpy())
    time = rows["time"] if work.config.log.time else [(key % _DAY).view(np.int64)]
    return (
        rows.drop_columns(["key", "time"]).append_column("key", [key]).append_column("time", time)
    )


def time_order(rows: pa.Table) -> np.ndarray:
    """By time, and within an instant by seeded hash, so that the files' order tells nothing."""
    time, key = rows["time"].to_numpy(), rows["key"].to_numpy()
    order = np.argsort(time, kind="stable")  # Fast, as the rows come in sorted runs.
    is_tied = ~run_starts(time[order])
    is_tied[:-1] |= is_tied[1:]
    by_key = order[is_tied][np.argsort(key[order[is_tied]])]
    order[is_tied] = by_key[np.argsort(time[by_key], kind="stable")]
    return order


def _with_past(new: pa.Table, earlier: list[pa.Table], length: int) -> tuple[Histories, np.ndarray]:
    # A user's events of one instant come from one span, whose order the stable sort keeps.
    past = pa.concat_tables([new[:0], *earlier])
    past = past.take(np.argsort(past["time"].to_numpy(), kind="stable"))
    user, item, time, label, *event = (c.to_numpy() for c in pa.concat_tables([past, new]))
    entries = item | event[0].astype(np.int64) << 32 if event else item
    every, repeat = point_in_time(user, entries, time, label, length)
    own = slice(len(past), None)
    return Histories(every.items, every.starts[own], every.stops[own]), repeat[own]
