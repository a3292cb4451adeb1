"""The event store: each raw file's rows in normal form, from which all else is derived."""

import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace
from typing import TypeVar

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from pipeline.events.swapped import erased_rows
from pipeline.events.withdrawals import covered
from pipeline.events.work import Work
from transforms.hashing import hash_rows
from transforms.reading import Piece, ReadRows, SourceFile, day_of, dislikes, guests, read_log
from transforms.storage.events import Rejects, Segment, Source, Totals
from transforms.storage.manifest import summed

Task = list[tuple[int, str, Segment]]  # segments, each with its source's number and path
_Part = TypeVar("_Part")

_SPARK_PART = re.compile(r"(.*)/part-\d+-(?:tid-\d+-)?([0-9a-f-]{36})[-\d]*[-.]c\d+[.\w]*")


def store_piece(work: Work, file: SourceFile, piece: Piece) -> Iterator[Source]:
    """Streams a piece of a raw file into the store, and tells what each part of it held."""
    log = work.config.log
    log = log.model_copy(update={"guests": guests.remembered(log, work.settings)})
    batches, size = read_log(piece, log, lenient=True), work.config.data.task_events
    groups = gathered(batches, size, lambda batch: len(batch.rows) + len(batch.set_aside))
    yield Source(file.path, file.size, file.modified)
    for number, batch in enumerate(map(_joined, groups)):
        rows = pa.concat_tables([batch.rows, batch.dislikes]) if batch.dislikes else batch.rows
        time = rows["time"].fill_null(0).to_numpy()
        rows = rows.append_column("key", [hash_rows(rows)])
        rows = rows.append_column("day", [day_of(time, work.timezone)])
        erased = erased_rows(rows, work.blocklist, work.config.output)
        erased_events = int(erased[: len(batch.rows)].sum())
        rows = rows.filter(~erased) if erased.any() else rows
        yield Source(
            file.path,
            file.size,
            file.modified,
            segments=write_segment(work, rows, piece, number, lacks=batch.lacks),
            rejects=write_rejects(work, batch.set_aside, piece, number),
            set_aside=summed(_count_reasons(batch.set_aside), {"erased": erased_events}),
            malformed=pc.sum(batch.set_aside["malformed"], min_count=0).as_py(),
        )


def _count_reasons(set_aside: pa.Table) -> dict[str, int]:
    counts = pc.value_counts(set_aside["reason"])
    return dict(zip(counts.field(0).to_pylist(), counts.field(1).to_pylist(), strict=True))


def write_rejects(work: Work, set_aside: pa.Table, *identity: object) -> tuple[Rejects, ...]:
    if not len(set_aside):
        return ()
    file = work.store.write(
        work.name("events/aside", *identity), work.blocklist.scrubbed(set_aside)
    )
    return (Rejects(file, _count_reasons(set_aside)),)


def write_segment(
    work: Work, rows: pa.Table, *identity: object, lacks: tuple[str, ...] = ()
) -> tuple[Segment, ...]:
    """One segment, or none for no rows."""
    if not len(rows):
        return ()
    disliked = is_dislike(rows)
    types = rows["event"].filter(~disliked).unique() if "event" in rows.column_names else ()
    segment = Segment(
        work.store.write(work.name("events/part", *identity), rows),
        days=_totals(rows),
        event_types=tuple(sorted(name.as_py() for name in types)),
        withdrawn=_withdrawn(rows, work),
        disliked=_totals(rows.filter(disliked)) if disliked.any() else {},
        lacks=lacks,
    )
    return (segment,)


def is_dislike(rows: pa.Table) -> np.ndarray:
    return rows["reward"].to_numpy() == dislikes.REWARD


def tasks(sources: Sequence[Source], days: Iterable[int], size: int) -> Iterator[Task]:
    """The segments in use that hold any of these days, in groups of about `size` rows."""
    wanted = set(days)
    found = (
        (number, source.path, segment)
        for number, source in zip(_source_numbers(sources), sources, strict=True)
        for segment in source.segments
        if source.is_used and not wanted.isdisjoint(segment.days)
    )
    return gathered(found, size, lambda each: each[-1].rows)


def gathered(
    parts: Iterable[_Part], size: int, size_of: Callable[[_Part], int]
) -> Iterator[list[_Part]]:
    """The parts in order, in groups that each end once they have reached `size`."""
    group, held = [], 0
    for part in parts:
        group.append(part)
        held += size_of(part)
        if held >= size:
            yield group
            group, held = [], 0
    if group:
        yield group


def _source_numbers(sources: Sequence[Source]) -> list[int]:
    """A number for each source, which the files of one Delta table or one Spark job share.

    Which of those files a copy of a row falls into is chance, and changes with each rewrite.
    """
    first: dict[object, int] = {}
    numbers = []
    for number, source in enumerate(sources):
        job = _SPARK_PART.fullmatch(source.path)
        whole = source.table or (job and job.groups())
        numbers.append(first.setdefault(whole, number) if whole and source.is_current else number)
    return numbers


def read_task(task: Task, work: Work, days: Sequence[int], columns: list[str] | None) -> pa.Table:
    """The events of these days that are not withdrawn, with their `source` and `source_number`."""
    tables = []
    for number, path, segment in task:
        if segment.withdrawn or segment.disliked:
            rows = work.store.read(segment.file)
            unused = is_dislike(rows) | covered(rows, work.withdrawals, work.config.log)
            rows = rows.filter(~unused).select(columns or rows.column_names)
        else:
            rows = work.store.read(segment.file, columns)
        zeros = np.zeros(len(rows), np.int32)
        rows = rows.append_column("source", pa.DictionaryArray.from_arrays(zeros, [path]))
        tables.append(rows.append_column("source_number", [zeros + number]))
    rows = pa.concat_tables(tables)
    wanted = np.isin(rows["day"].to_numpy(), days)
    return rows if wanted.all() else rows.filter(wanted)


def recounted(source: Source, work: Work) -> Source:
    """With the rows that the `where` withdrawals cover now."""
    has_rules = any(each.where for each in work.withdrawals) and not source.settings
    segments = (
        replace(part, withdrawn=_withdrawn(work.store.read(part.file), work) if has_rules else {})
        for part in source.segments
    )
    return replace(source, segments=tuple(segments))


def without_erased(source: Source, work: Work) -> Source:
    rejects: tuple[Rejects, ...] = ()
    for part in source.rejects:
        rejects += write_rejects(work, work.store.read(part.file), part.file)
    return _without(
        work,
        replace(source, rejects=rejects),
        "erased",
        drops=lambda rows: erased_rows(rows, work.blocklist, work.config.output, source.is_used),
        may_hold=lambda segment: True,
    )


def without_expired(source: Source, work: Work, first_day: int) -> Source:
    source = _without(
        work,
        source,
        "expired",
        drops=lambda rows: rows["day"].to_numpy() < first_day,
        may_hold=lambda segment: min(segment.days) < first_day,
    )
    has_expired = "expired" in source.set_aside and not source.segments
    return replace(source, rejects=()) if has_expired else source


def _without(
    work: Work,
    source: Source,
    reason: str,
    drops: Callable[[pa.Table], np.ndarray],
    may_hold: Callable[[Segment], bool],
) -> Source:
    """Deletes rows, and counts them under `reason`. Only erasure and retention may."""
    if source.settings:  # It may lack the columns that a withdrawal names.
        work = replace(work, withdrawals=())
    segments: list[Segment] = []
    dropped = 0
    for segment in source.segments:
        if may_hold(segment) and (gone := drops(rows := work.store.read(segment.file))).any():
            left = rows.filter(~gone)
            segments += write_segment(work, left, segment.file, reason, lacks=segment.lacks)
            dropped += int(np.sum(gone & ~is_dislike(rows)))
        else:
            segments.append(segment)
    set_aside = summed(source.set_aside, {reason: dropped})
    return replace(source, segments=tuple(segments), set_aside=set_aside)


def _totals(rows: pa.Table) -> Totals:
    totals = rows.group_by("day", use_threads=False).aggregate([("key", "count"), ("key", "sum")])
    return {row["day"]: (row["key_count"], row["key_sum"]) for row in totals.to_pylist()}


def _withdrawn(rows: pa.Table, work: Work) -> Totals:
    found = covered(rows, work.withdrawals, work.config.log) & ~is_dislike(rows)
    return _totals(rows.filter(found)) if found.any() else {}


def _joined(batches: list[ReadRows]) -> ReadRows:
    return ReadRows(
        pa.concat_tables(batch.rows for batch in batches),
        pa.concat_tables(batch.set_aside for batch in batches),
        pa.concat_tables(batch.dislikes for batch in batches),
        batches[-1].lacks,
    )
