"""The frames that towerline saved as raw files. As it wrote them, erasure must reach them too."""

from collections.abc import Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from configs.config import Config
from configs.loading import TABLES, frame_path
from pipeline.events.blocklist import Blocklist
from pipeline.events.swapped import erased_rows
from transforms.arrays import whole
from transforms.reading import day_of, values
from transforms.reading.formats.cells import plain
from transforms.reading.times import TimeColumn
from transforms.storage import files

ROW_GROUP = 250_000


def as_parquet(table: pa.Table) -> bytes:
    sink = pa.BufferOutputStream()
    pq.write_table(table.replace_schema_metadata().combine_chunks(), sink, ROW_GROUP)
    return sink.getvalue().to_pybytes()


def save(content: bytes, path: str) -> None:
    """Leaves a file that has this content untouched, so that the same frame makes no new work."""
    if not files.exists(path) or files.read(path) != content:
        files.write(path, content)


def scrub(config: Config, names: Sequence[str] = TABLES) -> None:
    """Takes the erased users out of those of these tables that were saved from a frame."""
    for name in names if Blocklist.of(config.output).hashes else ():
        if files.exists(path := frame_path(config.output, name)):
            save(scrubbed(files.read(path), name, config), path)


def scrubbed(content: bytes, name: str, config: Config) -> bytes:
    """A table's Parquet file without the erased users.

    It loses the very rows that the event store does, so that it is no correction of the log.
    """
    blocklist = Blocklist.of(config.output)
    if not blocklist.hashes:
        return content
    table = _without_categories(pq.read_table(pa.BufferReader(content)))
    if name == "log":
        table = table.filter(~erased_rows(_events(table, config), blocklist, config.output))
    elif name == "users" and config.users:
        table = table.filter(~blocklist.holds(_ids(table, [config.users.id])))

    # A row that stays may still name them: as another user's cookie, or as an item's buyer.
    naming = set(map(plain, config.log.user_columns))
    if name == "items" and config.items:
        naming.discard(plain(config.items.id))
    for at, column in enumerate(table.column_names):
        if plain(column) in naming:
            theirs = blocklist.holds(_ids(table, [column]))
            table = table.set_column(at, column, pc.if_else(theirs, None, table[at]))
    return as_parquet(table)


def _without_categories(table: pa.Table) -> pa.Table:
    """A categorical column would still list an id after its last row has gone."""
    for at, field in enumerate(table.schema):
        if pa.types.is_dictionary(field.type):
            table = table.set_column(at, field.name, table[at].cast(field.type.value_type))
    return table


def _events(table: pa.Table, config: Config) -> pa.Table:
    log, times = config.log, np.zeros(len(table), np.int64)
    cells = [_column(table, name) for name in log.time_columns]
    if cells and cells[0].null_count < len(table):
        column = TimeColumn("The saved frame", log, lambda: cells[:1])
        has_clock = len(cells) > 1 and cells[1].null_count < len(table)
        found = column.read_with_clock(*cells) if has_clock else column.read(cells[0])
        times = found.fill_null(0)
    user, item = _ids(table, log.user_columns), _ids(table, [log.item])
    return pa.table({"user": user, "item": item, "day": day_of(times, log.timezone)})


def _ids(table: pa.Table, names: Sequence[str]) -> pa.Array:
    """From the first of these columns that is filled."""
    ids = pa.nulls(len(table), pa.string())
    for name in names:
        if values.is_readable(cells := _column(table, name)):
            found = values.ids(cells).values
            ids = pc.coalesce(ids, values.present(found) if len(names) > 1 else found)
    return ids


def _column(table: pa.Table, name: str) -> pa.Array:
    """All null where there is none, as in a frame that the config no longer reads."""
    while any(pa.types.is_struct(field.type) for field in table.schema):
        table = table.flatten()
    matches = [other for other in table.column_names if plain(other) == plain(name)]
    if not matches:
        return pa.nulls(len(table), pa.string())
    return whole(table[name if name in matches else matches[0]])
