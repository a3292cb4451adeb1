"""Tables that are rewritten as new files: Delta tables, and folders that Spark overwrites.

The old files' rows that live on in the new ones are stored once. The others stay in the store.
"""

import os
import re
from collections import Counter, defaultdict
from collections.abc import Iterable
from dataclasses import replace

import numpy as np

from pipeline.events.sources import FileHistory, is_removed, part_of, rewritten, rows_of
from pipeline.events.work import Work
from transforms.storage.events import Segment, Source, added_up, rows_by_day

_PART = re.compile(r"/part-[^/]*$|\.parquet$")


def across_files(settled: list[FileHistory], work: Work, raw: dict[str, bool]) -> list[FileHistory]:
    """Settles each table as a whole. `raw` tells of each path whether this run has read it."""
    tables, folders, others = defaultdict(list), defaultdict(list), []
    for source in (source for each in settled for source in each.sources):
        if source.table:
            tables[source.table].append(source)
        elif _PART.search(source.path):
            folders[os.path.dirname(source.path)].append(source)
        else:
            others.append(source)
    return [
        FileHistory(others),
        *(replace(each, sources=[]) for each in settled),
        *(_delta_table(root, sources, work) for root, sources in tables.items()),
        *(_folder(sources, work, raw) for sources in folders.values()),
    ]


def _delta_table(root: str, sources: list[Source], work: Work) -> FileHistory:
    """The table's log leaves nothing to guess: a row that no live file holds is superseded."""
    removed = [source for source in sources if is_removed(source)]
    if not removed:
        return FileHistory(sources)
    kept = [source for source in sources if not is_removed(source)]
    live = _keys([source for source in kept if source.is_current], removed, work)
    superseded: Counter[int] = Counter()
    for source in removed:
        parts = (part_of(s, ~_among(s, live, work), "superseded", work) for s in source.segments)
        if segments := tuple(filter(None, parts)):
            gone = Source(source.path, 0, 0, segments, state="superseded", table=root)
            kept.append(replace(gone, version=source.version))
            superseded.update(rows_by_day(added_up(part.events for part in segments)))
    note = (
        f"{root} no longer has {superseded.total():,} of its events, which superseded them. "
        "They stay in the store."
    )
    return FileHistory(kept, superseded, [note] if superseded else [])


def _folder(sources: list[Source], work: Work, raw: dict[str, bool]) -> FileHistory:
    """Vanished parts, most of whose rows are in new ones, count as one file that was rewritten."""
    used = [source for source in sources if source.is_current and source.is_used]
    new_days = added_up(source.totals for source in used if raw.get(source.path)).keys()
    vanished = [s for s in used if s.path not in raw and not new_days.isdisjoint(s.totals)]
    if not vanished:
        return FileHistory(sources)
    days = added_up(source.totals for source in vanished).keys()
    present = [s for s in used if s.path in raw and (raw[s.path] or not days.isdisjoint(s.totals))]
    keys = _keys(present, vanished, work)
    replaced = [
        source
        for source in vanished
        if np.concatenate([_among(part, keys, work) for part in source.segments]).mean() > 1 / 2
    ]
    if not replaced:
        return FileHistory(sources)
    path = os.path.join(os.path.dirname(replaced[0].path), "part-*")
    earlier = [source for source in sources if source.path == path]
    version = max((source.version for source in earlier), default=0)
    old = Source(path, 0, 0, _segments(replaced), version=version)
    new = Source(path, 0, 0, _segments(present), version=version + 1)
    found = rewritten(old, new, earlier, work)
    settled = {*map(id, earlier + replaced)}
    untouched = [source for source in sources if id(source) not in settled]
    return replace(found, sources=untouched + [s for s in found.sources if s is not new])


def _segments(sources: Iterable[Source]) -> tuple[Segment, ...]:
    return tuple(segment for source in sources for segment in source.segments)


def _keys(sources: list[Source], old: list[Source], work: Work) -> np.ndarray:
    """In order, and only of the days that the old sources have."""
    return np.sort(rows_of(_segments(sources), added_up(s.totals for s in old), work).key)


def _among(segment: Segment, keys: np.ndarray, work: Work) -> np.ndarray:
    own = work.store.read(segment.file, ["key"])[0].to_numpy()
    return np.searchsorted(keys, own, side="right") > np.searchsorted(keys, own)
