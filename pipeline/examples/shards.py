"""Writes one span of days: a TFRecord shard for each day, and the span's own table."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import groupby

import numpy as np
import pyarrow as pa

from pipeline.events.work import Work
from pipeline.examples.buckets import Part, time_order
from pipeline.planning.spans import write_span
from transforms.arrays import runs, stable_order
from transforms.histories import Histories
from transforms.storage import files
from transforms.storage.manifest import FittedFeatures, Span, StoredDay, day_name
from transforms.storage.store import Stored
from transforms.storage.tfrecords import Windows, tfrecords

_SCALARS = ("user", "item", "seed_item", "time", "label", "repeat", "reward", "event")


@dataclass(frozen=True)
class WrittenSpan:
    number: int
    span: Span
    days: list[StoredDay]  # Its part of each, with one shard. The plan knows their `rows`.


def write_days(
    span_parts: tuple[int, Iterable[Part]], work: Work, context: FittedFeatures | None
) -> WrittenSpan:
    number, parts = span_parts[0], sorted(span_parts[1])
    tables = [part.rows.open() for part in parts]
    rows = pa.concat_tables(tables).combine_chunks()
    order = time_order(rows)
    order = order[stable_order(rows["day"].to_numpy()[order])]  # Clocks can go back past midnight.
    rows = rows.take(order)
    histories = Histories.concatenate(list(map(_histories, parts, tables)))
    ranges = histories.starts[order], histories.stops[order]
    lists = {"history": (histories.items.astype(np.int32), *ranges)}
    if "event" in rows.column_names:
        lists["history_events"] = (histories.items >> 32, *ranges)
    table = rows.select([*_scalars(rows), "session", "day"])
    if context:
        from pipeline.tables.features import transformed  # Only features need TensorFlow.

        bags = transformed(rows, work, "context", context)
        for name, bag in zip(("context_values", "context_weights"), bags, strict=True):
            table = table.append_column(name, bag)
            splits = bag.offsets.to_numpy()
            lists[name] = (bag.values.to_numpy(), splits[:-1], splits[1:])
    shards = list(_write_shards(work, number, rows, lists))
    return WrittenSpan(number, write_span(work, "index/spans", table, number), shards)


def _scalars(rows: pa.Table) -> list[str]:
    return [name for name in _SCALARS if name in rows.column_names]


def _histories(part: Part, rows: pa.Table) -> Histories:
    columns = (part.items.open()["item"], rows["starts"], rows["stops"])
    return Histories(*(column.to_numpy() for column in columns))


def _write_shards(
    work: Work, span: int, rows: pa.Table, lists: dict[str, Windows]
) -> Iterator[StoredDay]:
    days, times, keys = (rows[name].to_numpy() for name in ("day", "time", "key"))
    chunks = tfrecords({name: rows[name].to_numpy() for name in _scalars(rows)}, lists)
    contents_by_day = (
        (day, content[offsets[start] : offsets[stop]])
        for chunk, content, offsets in chunks
        for day, start, stop in runs(days[chunk])
    )
    by_day = groupby(contents_by_day, key=lambda pair: pair[0])
    for (day, start, stop), (_, contents) in zip(runs(days), by_day, strict=True):
        name = work.name(f"data/day={day_name(day)}/part", span, ending=".tfrecord")
        size = 0
        with files.writing(work.store.path(name)) as file:
            for _, content in contents:
                file.write(content)
                size += len(content)
        digest = int(np.sum(keys[start:stop]))
        first, last = int(times[start]), int(times[stop - 1])
        yield StoredDay(day, 0, 0, stop - start, digest, first, last, (Stored(name, size),))
