"""What the stored events of many files together say about how the log was read.

No one file can settle it, least of all a small one. So a run looks at its draft of the manifest
before it publishes, which also costs the reading of each batch nothing.
"""

from collections.abc import Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from configs.errors import UserError
from configs.sections.tables import Log
from pipeline.preprocess.folder import unread
from pipeline.preprocess.status import Changes
from transforms.arrays import whole
from transforms.reading import Piece, SourceFile, guests, read_log
from transforms.reading.rules import check_whole_items
from transforms.runtime.progress import say
from transforms.storage.events import Source, rows_by_day
from transforms.storage.manifest import Manifest
from transforms.storage.store import Store

_MOST_SEGMENTS, _MOST_ROWS = 32, 500_000  # of the new files
_ENOUGH_ROWS = 100_000  # Earlier files fill a smaller sample up to this.


def review(draft: Manifest, changes: Changes, last: Manifest | None) -> Manifest | None:
    """Stops where the log was misread, or returns a manifest from which to run again.

    `last` is the manifest that the run started from, if it is not the stored one.
    """
    config, store = changes.work.config, changes.work.store
    log, paths = config.log, {file.path for file in changes.unread}
    current = [source for source in draft.sources if source.is_current and source.is_used]
    new = [source for source in current if source.path in paths]
    if not any(source.segments for source in new):
        return None
    notes = _older_files_lack(log, new, current)
    sample = _sample(new, [source for source in current if source.path not in paths], store)
    check_whole_items(log, whole(sample["item"]), _listed(draft, store) if config.items else None)
    known = guests.remembered(log, draft.settings)
    if log.guests is None:
        found = guests.placeholders(whole(sample["user"]), whole(sample["time"]))
        if found := [name for name in found if name not in known]:  # Older events may hold those.
            last = last or Manifest.latest(config.output) or Manifest()
            settings = last.settings | guests.memory(log, [*known, *found])
            sources = _unread_where_named(last.sources, found, changes.raw, store)
            return last.model_copy(update={"settings": settings, "sources": sources})
        notes += [_about_guests(log, known)] if known else []
    for note in notes:
        say(note)
    return None


def _older_files_lack(log: Log, new: list[Source], current: list[Source]) -> list[str]:
    """A note for each column that was added to the export. One that has left it is an error."""
    notes = []
    for column in sorted({name for source in new for name in _lacks(source)}):
        having = [each for each in current if each.segments and column not in _lacks(each)]
        first = min(having, key=_middle_day, default=None)
        lacking = [source for source in new if column in _lacks(source)]
        for source in lacking:
            if not first or _is_newer(source, first):
                list(read_log(Piece(source.path), log))  # Its error names the nearest column.
                raise UserError(f"{source.path} has no column {column!r}. Export it again.")
        notes.append(
            f"Older files have no column {column!r}, and do without it: {len(lacking):,}, "
            f"such as {lacking[0].path}."
        )
    return notes


def _lacks(source: Source) -> set[str]:
    """The columns that no part of the file has."""
    parts = [set(segment.lacks) for segment in source.segments]
    return set.intersection(*parts) if parts else set()


def _is_newer(source: Source, other: Source) -> bool:
    """By their events. Among the files of one day, the name and the time of writing must agree."""
    day, other_day = _middle_day(source), _middle_day(other)
    if day != other_day:
        return day > other_day
    return source.path > other.path and source.modified >= other.modified


def _middle_day(source: Source) -> int:
    """That of its median row, which a few stray dates do not move."""
    days, rows = zip(*rows_by_day(source.totals).items(), strict=True)
    return days[np.searchsorted(np.cumsum(rows), sum(rows) / 2)]


def _sample(new: list[Source], earlier: list[Source], store: Store) -> pa.Table:
    """Events from all over the new files, and if they are few, the latest of the earlier ones."""
    fresh, latest = (
        sorted((part for each in sources for part in each.segments), key=lambda p: -max(p.days))
        for sources in (new, earlier)
    )
    step = 1 + max(len(fresh) // _MOST_SEGMENTS, sum(s.rows for s in fresh) // _MOST_ROWS)
    chosen = fresh[::step]
    for segment in latest[:_MOST_SEGMENTS]:
        if sum(each.rows for each in chosen) < _ENOUGH_ROWS:
            chosen.append(segment)
    return pa.concat_tables(store.read(part.file, ["user", "item", "time"]) for part in chosen)


def _listed(draft: Manifest, store: Store) -> pa.Array:
    items = store.read(draft.entities["items"].file, ["id", "active"])
    return whole(items["id"].filter(items["active"]))


def _unread_where_named(
    sources: list[Source], found: Sequence[str], raw: list[SourceFile], store: Store
) -> list[Source]:
    """Marks each file that has one of these users to be read again, this time as guests."""
    stamps = {file.path: (file.size, file.modified) for file in raw}
    result, kept = [], 0
    for source in sources:
        users = (store.read(part.file, ["user"])[0] for part in source.segments if source.is_used)
        rows = sum(len(each.filter(pc.is_in(each, pa.array(found)))) for each in users)
        if rows and source.is_current and stamps.get(source.path) == (source.size, source.modified):
            result.append(unread(source))
        else:
            result.append(source)
            kept += rows
    if kept:
        say(
            f"Up to {kept:,} events of files that are gone or changed stay under the ids "
            f"{', '.join(found)}. `towerline withdraw --where` takes them out."
        )
    return result


def _about_guests(log: Log, known: Sequence[str]) -> str:
    fate = "go by the next `user` column" if len(log.user_columns) > 1 else "have no user"
    return (
        f"Took {', '.join(map(repr, known))} in {', '.join(log.user_columns)} as a placeholder for "
        f"guests, so those rows {fate}. If that is wrong, set `log.guests: []`."
    )
