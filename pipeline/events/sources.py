"""What becomes of stored events when their raw file is rewritten, renamed or deleted."""

from collections.abc import Iterable, Iterator
from dataclasses import replace

from pipeline.events.segments import day_totals, without
from pipeline.preprocess.work import Work
from transforms.hashing import hash_rows
from transforms.storage.manifest import Source, summed

_FIRST, _EARLY, _LATE, _LAST = range(4)


def settle(path_versions: tuple[str, dict[str, Iterable[Source]]], work: Work) -> Iterator[Source]:
    """Takes what the store held of one path, and the parts of it that were read just now."""
    stored, parts = (list(path_versions[1][key]) for key in ("stored", "read"))
    yield from (source for source in stored if source.overwritten or not parts)
    if not parts:
        return
    new = _assembled(parts)
    old = next((source for source in stored if not source.overwritten), None)
    if old and not new.rows_read:  # Emptying a file is one more way of deleting it.
        yield replace(old, size=new.size, modified=new.modified)
        return
    yield new
    if old and old.segments and new.segments:
        yield from _outlived(old, new, work)


def _assembled(parts: list[Source]) -> Source:
    segments = (segment for part in parts for segment in part.segments)
    rejects = (each for part in parts for each in part.rejects)
    return replace(
        parts[0],
        segments=tuple(sorted(segments, key=lambda part: (part.times, part.file.name))),
        rejects=tuple(sorted(rejects, key=lambda part: part.file.name)),
        set_aside=summed(*(part.set_aside for part in parts)),
        malformed=sum(part.malformed for part in parts),
    )


def _outlived(old: Source, new: Source, work: Work) -> Iterator[Source]:
    """A rewritten file replaces its events, unless it has moved on to a later period."""
    old_days, new_days = day_totals(old.segments), day_totals(new.segments)
    if min(s.times[_EARLY] for s in new.segments) > max(s.times[_LATE] for s in old.segments):
        if _pairs(old, work) != _pairs(new, work):  # Else only the times were corrected.
            yield replace(old, overwritten=True)
    elif min(new_days) > min(old_days) and max(new_days) > max(old_days):  # "the last 30 days"
        start = min(segment.times[_FIRST] for segment in new.segments)
        earlier = without(
            work,
            old,
            "read again",
            drops=lambda rows: rows["time"].to_numpy() >= start,
            may_hold=lambda segment: segment.times[_LAST] >= start,
        )
        yield replace(earlier, overwritten=True, rejects=(), set_aside={}, malformed=0)


def _pairs(source: Source, work: Work) -> int:
    """A hash of who chose what, whenever it was."""
    tables = (work.store.read(part.file, ["user", "item"]) for part in source.segments)
    return sum(int(hash_rows(table).sum()) for table in tables) % 2**64


def without_renamed(sources: list[Source], paths: set[str], first_day: int) -> list[Source]:
    """Forgets each vanished file whose events another file holds, or which have all expired."""

    def content(source: Source) -> tuple[object, ...]:
        return tuple(day for day in day_totals(source.segments).items() if day[0] >= first_day)

    def is_present(source: Source) -> bool:
        return source.path in paths and not source.overwritten

    present = {(), *(content(source) for source in sources if is_present(source))}
    return [source for source in sources if is_present(source) or content(source) not in present]
