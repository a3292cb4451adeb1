"""The event store: each raw file's rows in normal form, from which all else is derived."""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from pipeline.preprocess.work import Work
from transforms.hashing import hash_rows
from transforms.reading import Batch, Piece, SourceFile, day_of, read_log
from transforms.storage.manifest import Rejects, Segment, Source, summed


def store_piece(work: Work, file: SourceFile, piece: Piece) -> Iterator[Source]:
    """Streams a piece of a raw file into the store, and tells what each part of it held."""
    log = work.config.log
    yield Source(file.path, file.size, file.modified)
    for number, batch in enumerate(_gathered(read_log(piece, log), work.config.data.task_events)):
        erased = work.blocklist.holds(batch.rows["user"])
        rows = batch.rows.filter(~erased) if erased.any() else batch.rows
        time = rows["time"].fill_null(0).to_numpy()
        rows = rows.append_column("key", [hash_rows(rows)])
        rows = rows.append_column("day", [day_of(time, log.timezone if log.time else "UTC")])
        yield Source(
            file.path,
            file.size,
            file.modified,
            segments=_write_segment(work, rows, piece, number),
            rejects=write_rejects(work, batch.set_aside, piece, number),
            set_aside=summed(count_reasons(batch.set_aside), {"erased": int(erased.sum())}),
            malformed=pc.sum(batch.set_aside["malformed"], min_count=0).as_py(),
        )


def count_reasons(set_aside: pa.Table) -> dict[str, int]:
    counts = pc.value_counts(set_aside["reason"])
    return dict(zip(counts.field(0).to_pylist(), counts.field(1).to_pylist(), strict=True))


def write_rejects(work: Work, set_aside: pa.Table, *identity: object) -> tuple[Rejects, ...]:
    if not len(set_aside):
        return ()
    file = work.store.write(
        work.name("events/aside", *identity), work.blocklist.scrubbed(set_aside)
    )
    return (Rejects(file, count_reasons(set_aside)),)


def without_erased(source: Source, work: Work) -> Source:
    rejects: tuple[Rejects, ...] = ()
    for part in source.rejects:
        rejects += write_rejects(work, work.store.read(part.file), part.file)
    return without(
        work,
        replace(source, rejects=rejects),
        "erased",
        drops=lambda rows: work.blocklist.holds(rows["user"]),
        may_hold=lambda segment: True,
    )


def without_expired(source: Source, work: Work, first_day: int) -> Source:
    source = without(
        work,
        source,
        "expired",
        drops=lambda rows: rows["day"].to_numpy() < first_day,
        may_hold=lambda segment: min(segment.days) < first_day,
    )
    has_expired = "expired" in source.set_aside and not source.segments
    return replace(source, rejects=()) if has_expired else source


def without(
    work: Work,
    source: Source,
    reason: str,
    drops: Callable[[pa.Table], np.ndarray],
    may_hold: Callable[[Segment], bool],
) -> Source:
    """Writes anew the segments that lose rows, and counts those rows under `reason`."""
    segments: list[Segment] = []
    dropped = 0
    for segment in source.segments:
        if may_hold(segment) and (gone := drops(rows := work.store.read(segment.file))).any():
            segments += _write_segment(work, rows.filter(~gone), segment.file, reason)
            dropped += int(gone.sum())
        else:
            segments.append(segment)
    set_aside = summed(source.set_aside, {reason: dropped})
    return replace(source, segments=tuple(segments), set_aside=set_aside)


def day_totals(segments: Iterable[Segment]) -> dict[int, tuple[int, int]]:
    """Each day's rows and content hash, which do not depend on how files or rows are ordered."""
    rows: Counter[int] = Counter()
    hashes: Counter[int] = Counter()
    for segment in segments:
        for day, (count, content) in segment.days.items():
            rows[day] += count
            hashes[day] += content
    return {day: (rows[day], hashes[day] % 2**64) for day in sorted(rows)}


def _write_segment(work: Work, rows: pa.Table, *identity: object) -> tuple[Segment, ...]:
    if not len(rows):
        return ()
    totals = rows.group_by("day", use_threads=False).aggregate([("key", "count"), ("key", "sum")])
    days = {row["day"]: (row["key_count"], row["key_sum"]) for row in totals.to_pylist()}
    time = np.sort(rows["time"].fill_null(0).to_numpy())
    first, early, late, last = time[[0, len(time) // 20, -1 - len(time) // 20, -1]].tolist()
    file = work.store.write(work.name("events/part", *identity), rows)
    types = rows["event"].fill_null("").unique().to_pylist() if "event" in rows.column_names else []
    return (Segment(file, days, (first, early, late, last), tuple(sorted(types))),)


def _gathered(batches: Iterable[Batch], size: int) -> Iterator[Batch]:
    """Joins small batches until they hold `size` rows."""
    held: list[Batch] = []
    for batch in batches:
        held.append(batch)
        if sum(len(each.rows) + len(each.set_aside) for each in held) >= size:
            yield _joined(held)
            held = []
    if held:
        yield _joined(held)


def _joined(batches: list[Batch]) -> Batch:
    return Batch(
        pa.concat_tables(batch.rows for batch in batches),
        pa.concat_tables(batch.set_aside for batch in batches),
    )
