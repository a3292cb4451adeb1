"""What becomes of stored events when their raw file is rewritten, renamed or deleted."""

from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field, replace

import numpy as np
import pyarrow as pa

from pipeline.events import rewrites
from pipeline.events.segments import write_segment
from pipeline.events.work import Work
from transforms.hashing import hash_rows
from transforms.reading import delta, stray_days
from transforms.storage.events import UNREAD, Segment, Source, State, Totals, added_up, rows_by_day
from transforms.storage.manifest import summed

_STATES: dict[int, State] = {
    rewrites.SUPERSEDED: "superseded",
    rewrites.EARLIER: "earlier",
    rewrites.UNFINISHED: "unfinished",
}
_ROW = pa.schema({"day": pa.int32(), "time": pa.int64(), "key": pa.uint64()})


@dataclass(frozen=True)
class FileHistory:
    """All that the store holds of one path."""

    sources: list[Source]
    superseded: Counter[int] = field(default_factory=Counter)  # by this run, for each day
    notes: list[str] = field(default_factory=list)


def settle(versions: Iterable[tuple[bool, Source]], work: Work) -> FileHistory:
    """Takes what the store held of one path, and the parts that were read just now (True)."""
    versions = list(versions)
    stored = [source for is_read, source in versions if not is_read]
    parts = [source for is_read, source in versions if is_read]
    if not parts:
        return FileHistory(stored)
    new, others = _assembled(parts), [source for source in stored if not source.is_current]
    old = next((source for source in stored if source.is_current), None)
    if old is None:
        return FileHistory(
            [*others, replace(new, version=max((s.version for s in others), default=0))]
        )
    if new.table:  # Its deletion vector changed.
        new = replace(new, version=old.version + 1, withdrawn=old.withdrawn)
        return FileHistory([*others, as_removed(old, new.table), new])
    if not new.rows_read:  # It may be about to be filled, or its day may have had no events.
        note = (
            f"{new.path} has no rows now. Its events are kept: `towerline withdraw` takes them out."
        )
        kept = replace(old, size=new.size, modified=new.modified)
        return FileHistory([*others, kept], notes=[note] if old.segments and old.is_used else [])
    if old.size == UNREAD or old.totals == new.totals:
        new = replace(new, version=old.version, withdrawn=old.withdrawn)
        if not old.segments or old.totals == new.totals:
            return FileHistory([*others, new])
    return rewritten(old, replace(new, version=old.version + 1), others, work)


def as_removed(source: Source, table: str) -> Source:
    """What a Delta table no longer reads, until `parts` has looked for its rows in other files."""
    return replace(source, table=table, state="superseded", size=UNREAD)


def is_removed(source: Source) -> bool:
    return source.state == "superseded" and source.size == UNREAD and not source.settings


def _assembled(parts: list[Source]) -> Source:
    segments = (segment for part in parts for segment in part.segments)
    rejects = (each for part in parts for each in part.rejects)
    return replace(
        parts[0],
        table=delta.root_of(parts[0].path),
        segments=tuple(sorted(segments, key=lambda part: (min(part.days), part.file.name))),
        rejects=tuple(sorted(rejects, key=lambda part: part.file.name)),
        set_aside=summed(*(part.set_aside for part in parts)),
        malformed=sum(part.malformed for part in parts),
    )


def rewritten(old: Source, new: Source, others: list[Source], work: Work) -> FileHistory:
    """Keeps each old row that the new version lacks, in a source that says why it is gone."""
    reopened = [s for s in others if s.state == "unfinished" or _was_cut_short(s, old, new, work)]
    others = [source for source in others if source not in reopened]
    before = [(source, segment) for source in (old, *reopened) for segment in source.segments]
    has_moved_on = any(source.state == "earlier" for source in others)
    each_fate = _fates([segment for _, segment in before], new, has_moved_on, work)

    left: dict[tuple[State, bool], list[Segment]] = {}
    superseded: Counter[int] = Counter()
    for (source, segment), fate in zip(before, each_fate, strict=True):
        for code, state in _STATES.items():
            part = part_of(segment, fate == code, state, work)
            if part:
                left.setdefault((state, source.withdrawn), []).append(part)
                if state == "superseded" and source.is_used:
                    superseded.update(rows_by_day(part.events))
    blank = Source(old.path, old.size, old.modified, version=new.version)
    sources = [
        replace(blank, segments=tuple(segments), state=state, withdrawn=withdrawn)
        for (state, withdrawn), segments in left.items()
    ]
    if [(s.state, s.segments) for s in sources] == [("earlier", old.segments)]:
        sources = [replace(old, state="earlier", version=new.version)]  # With its rejected rows.
    return FileHistory([*others, *sources, new], superseded, [_note(source) for source in sources])


def _note(source: Source) -> str:
    events = f"{source.rows_stored:,} of its events"
    if source.state == "superseded":
        return f"{source.path} was corrected, which superseded {events}. They stay in the store."
    if source.state == "unfinished":
        return f"{source.path} ends before {events}, as if half written. They are kept."
    return f"{source.path} has moved on from {events}. They are kept."


def _was_cut_short(source: Source, old: Source, new: Source, work: Work) -> bool:
    """Whether these rows only seemed corrected, as the last version was read half written."""
    if source.state != "superseded" or source.version != old.version or source.settings:
        return False
    gone, was, now = (
        rows_of(each.segments, source.totals, work).key for each in (source, old, new)
    )
    return bool(np.mean(np.isin(gone, now) & ~np.isin(gone, was)) > 1 / 4)


def _fates(old: list[Segment], new: Source, has_moved_on: bool, work: Work) -> Iterator[np.ndarray]:
    """For each old segment, the fate of each row. Days that did not change are not compared."""
    was, now = added_up(segment.days for segment in old), new.totals
    if not was or not now:
        yield from (np.full(segment.rows, rewrites.EARLIER) for segment in old)
        return
    usual = min(float(np.quantile([*rows_by_day(each).values()], 0.75)) for each in (was, now))
    strays = stray_days(rows_by_day(was | now), work.config.log.max_gap_days)
    same = [day for day in was if was[day] == now.get(day)]
    full = [day for day in same if day not in strays and was[day][0] >= usual / 2]
    between = {day for day in same if full and full[0] < day < full[-1]}
    days = {day: total for day, total in (was | now).items() if day not in between}
    found = rewrites.fates(
        rows_of(old, days, work),
        rows_of(new.segments, days, work),
        usual,
        strays,
        has_moved_on,
        lambda: _pairs(old, work) == _pairs(new.segments, work),
    )
    for segment in old:
        fate = np.full(segment.rows, rewrites.SHARED)
        if days.keys() & segment.days:
            compared = np.isin(work.store.read(segment.file, ["day"])[0].to_numpy(), list(days))
            fate[compared], found = np.split(found, [compared.sum()])
        yield fate


def rows_of(segments: Iterable[Segment], days: Totals, work: Work) -> rewrites.FileVersion:
    tables = [_ROW.empty_table()]
    for segment in segments:
        if days.keys() & segment.days:
            rows = work.store.read(segment.file, _ROW.names)
            tables.append(rows.filter(np.isin(rows["day"].to_numpy(), list(days))))
    return rewrites.FileVersion(
        *(c.fill_null(0).to_numpy() for c in pa.concat_tables(tables).columns)
    )


def _pairs(segments: Iterable[Segment], work: Work) -> int:
    """A hash of who chose what, whenever it was."""
    tables = (work.store.read(part.file, ["user", "item"]) for part in segments)
    return sum(int(hash_rows(table).sum()) for table in tables) % 2**64


def part_of(segment: Segment, rows: np.ndarray, state: State, work: Work) -> Segment | None:
    if rows.all() or not rows.any():
        return segment if rows.all() else None
    return write_segment(work, work.store.read(segment.file).filter(rows), segment.file, state)[0]


def without_renamed(sources: list[Source], paths: set[str], first_day: int) -> list[Source]:
    """Forgets each vanished file whose events another file holds, or which have all expired.

    A copy of a withdrawn file is withdrawn too.
    """
    contents = [tuple(day for day in s.totals.items() if day[0] >= first_day) for s in sources]
    pairs = list(zip(sources, contents, strict=True))
    withdrawn = {content for source, content in pairs if source.withdrawn and content}
    present = {(), *(content for s, content in pairs if s.is_current and s.path in paths)}
    return [
        replace(source, withdrawn=True) if content in withdrawn else source
        for source, content in pairs
        if (source.is_current and source.path in paths) or content not in present
    ]
