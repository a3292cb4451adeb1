"""Accounts for the rows that are not used, in a file for people and in a line for the terminal."""

from collections import Counter
from collections.abc import Iterable, Iterator, Set
from itertools import chain

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from pipeline.events import segments
from pipeline.events.work import Work
from transforms.entities import with_ids
from transforms.reading import SET_ASIDE, check_malformed
from transforms.spreadsheet import write_csv
from transforms.storage import files
from transforms.storage.events import Rejects, Source
from transforms.storage.manifest import Manifest, day_name

NAME = "set_aside.csv"
DUPLICATE, STRAY = "duplicate", "stray date"
MOST_LISTED = 100_000  # for each reason

_COLUMNS = ["source", "row", "reason", "text"]
_EVENT = ["user", "item", "time", "day"]


def summary(reasons: dict[str, int]) -> str:
    return ", ".join(f"{count:,} {reason}" for reason, count in Counter(reasons).most_common())


def check_share(work: Work, sources: list[Source]) -> None:
    """Stops the run when too many of these files' rows are malformed, and lists them first."""
    log = work.config.log
    rows, malformed = sum(s.rows_read for s in sources), sum(s.malformed for s in sources)
    if malformed > log.max_malformed * rows:
        tables = list(_rejected(work, (part for s in sources for part in s.rejects)))
        _write(work, tables)
        check_malformed(log, rows, pa.concat_tables(tables), malformed)


def write_list(work: Work, manifest: Manifest, strays: Set[int]) -> None:
    rejects = [table.rejects for table in manifest.entities.values() if table.rejects]
    rejects += [part for source in reversed(manifest.sources) for part in source.rejects]
    later = chain(_strays(work, manifest, strays), _duplicates(work, manifest))
    _write(work, chain(_rejected(work, rejects), later))


def _write(work: Work, tables: Iterable[pa.Table]) -> None:
    with files.writing(work.store.path(NAME)) as file:
        write_csv(file, [SET_ASIDE.empty_table().select(_COLUMNS)])
        write_csv(file, (table.select(_COLUMNS) for table in tables), header=False)


def _rejected(work: Work, rejects: Iterable[Rejects]) -> Iterator[pa.Table]:
    listed: Counter[str] = Counter()
    for part in rejects:
        wanted = [reason for reason in part.reasons if listed[reason] < MOST_LISTED]
        if wanted:
            table = work.store.read(part.file)
            for reason in wanted:
                room = MOST_LISTED - listed[reason]
                yield table.filter(pc.equal(table["reason"], reason))[:room]
                listed[reason] += part.reasons[reason]


def _strays(work: Work, manifest: Manifest, strays: Set[int]) -> Iterator[pa.Table]:
    """The rows of these days, and those that wait for the present and are not held."""
    held = {each.name for each in manifest.held}
    waiting = [day for day in manifest.waiting if day_name(day) not in held]
    room = MOST_LISTED
    for task in segments.tasks(manifest.sources, [*strays, *waiting], work.config.data.task_events):
        if room:
            rows = segments.read_task(task, work, [*strays, *waiting], _EVENT)
            is_stray = np.isin(rows["day"].to_numpy(), list(strays))
            rows = rows.filter(is_stray | (rows["time"].to_numpy() > manifest.present))[:room]
            room -= len(rows)
            yield _described(STRAY, rows, timed=True)


def _duplicates(work: Work, manifest: Manifest) -> Iterator[pa.Table]:
    if not manifest.duplicates:
        return
    tables = (work.store.read(span.file) for span in reversed(manifest.duplicates))
    newest = next(segments.gathered(tables, MOST_LISTED, len))
    rows = with_ids(pa.concat_tables(newest)[:MOST_LISTED], manifest, work.store)
    yield _described(DUPLICATE, rows, manifest.timed)


def _described(reason: str, events: pa.Table, timed: bool) -> pa.Table:
    """Lists events that were set aside after they had been read, so without their row numbers."""
    parts = ["user=", events["user"].cast(pa.string()), ", item=", events["item"].cast(pa.string())]
    if timed:
        parts += [", time=", events["time"].cast(pa.timestamp("us", "UTC")).cast(pa.string())]
    text = pc.binary_join_element_wise(*parts, "", null_handling="replace")
    sources, numbers = events["source"].cast(pa.string()), pa.nulls(len(events), pa.int64())
    return pa.table([sources, numbers, pa.repeat(reason, len(events)), text], _COLUMNS)
