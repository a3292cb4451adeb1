"""Parquet, read by row group and column."""

import re
import zipfile
from collections.abc import Collection, Iterator, Sequence
from contextlib import contextmanager, suppress

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from configs.errors import UserError
from configs.sections.tables import Table
from transforms.arrays import whole
from transforms.reading import delta
from transforms.reading.formats.cells import Cells, locate
from transforms.reading.formats.lines import opened
from transforms.reading.values import is_list, is_readable, regrouped

BATCH_ROWS = 262_144
_TEXTS = (pa.large_string(), pa.string_view(), pa.binary(), pa.large_binary(), pa.binary_view())


@contextmanager
def _file(path: str) -> Iterator[pq.ParquetFile]:
    with opened(path) as file:
        # A compressed stream cannot seek to the footer, or does so by starting again.
        seeks = file.seekable() and not isinstance(file, zipfile.ZipExtFile)
        source = file if seeks else pa.BufferReader(file.read())
        # In nanoseconds, an INT96 time such as 9999-12-31 would wrap around to another date.
        yield pq.ParquetFile(source, coerce_int96_timestamp_unit="us")


def group_sizes(path: str) -> list[int]:
    with _file(path) as file:
        return [file.metadata.row_group(group).num_rows for group in range(file.num_row_groups)]


def names(path: str, table: Table) -> list[str]:
    """The columns that can be read."""
    with _file(path) as file:
        first = _flat(pa.table(next(file.iter_batches(100), _no_rows(file))))
    return [name for name in first.column_names if _is_readable(_decoded(whole(first[name])))]


def read(
    path: str,
    table: Table,
    wanted: Sequence[str],
    optional: Collection[str],
    groups: range | None = None,
) -> Iterator[Cells]:
    deleted = delta.deleted_rows(path)
    above = sum(group_sizes(path)[: groups.start]) if groups and groups.start else 0
    with _file(path) as file:
        header = _flat(_no_rows(file)).column_names
        positions = locate(wanted, optional, header, path)
        stored = [header[at] for at in positions.values()]
        # Below a list, Parquet's own paths are longer than these names, so the list is read whole.
        tops = _structs_flat(_no_rows(file)).column_names
        needed = {n for n in tops for name in stored if name == n or name.startswith(f"{n}.")}
        instants = _int96_names(file)
        for batch in file.iter_batches(BATCH_ROWS, groups, sorted(needed), use_threads=False):
            flat = _flat(pa.table(batch))
            columns = [_decoded(whole(flat[name]), name in instants) for name in stored]
            for name, column in zip(stored, columns, strict=True):
                if not _is_readable(column[:100]):
                    raise UserError(
                        f"Column {name!r} of {path} holds {column.type}. "
                        f"Name one of its fields, as in `{name}.id`, or save it as text, numbers, "
                        "times or a list of these."
                    )
            rows = np.arange(len(batch)) + above + 1
            if len(deleted):
                live = ~np.isin(rows, deleted)
                rows, columns = rows[live], [column.filter(live) for column in columns]
            yield Cells(dict(zip(positions, columns, strict=True)), rows)
            above += len(batch)


def _no_rows(file: pq.ParquetFile) -> pa.Table:
    """`Schema.empty_table` fails on a column of Parquet's type JSON."""
    return pa.table(
        [pa.nulls(0, kind) for kind in file.schema_arrow.types], file.schema_arrow.names
    )


def _int96_names(file: pq.ParquetFile) -> set[str]:
    """Spark, Hive and Impala store times so. They are UTC instants, though they name no zone."""
    paths = (column.path for column in file.schema if column.physical_type == "INT96")
    return {re.sub(r"\.(list|bag)\.[^.]+", "", path) for path in paths}


def _flat(table: pa.Table) -> pa.Table:
    """Nested fields as columns named like `user.id`. A field of a list of records is a list."""
    table = _structs_flat(table)
    for name, column in zip(table.column_names, table.columns, strict=True):
        if _is_list(cells := whole(column)) and pa.types.is_struct(cells.type.value_type):
            fields = _structs_flat(pa.table({name: cells.flatten()}))
            for dotted, entries in zip(fields.column_names, fields.columns, strict=True):
                table = table.append_column(dotted, regrouped(whole(entries), cells))
    return table


def _is_readable(column: pa.Array) -> bool:
    return not pa.types.is_map(column.type) and is_readable(column)


def _is_list(column: pa.Array) -> bool:
    is_view = isinstance(column, pa.ListViewArray | pa.LargeListViewArray)
    return is_view or (is_list(column) and not pa.types.is_map(column.type))


def _structs_flat(table: pa.Table) -> pa.Table:
    while any(pa.types.is_struct(kind) for kind in table.schema.types):
        table = table.flatten()
    return table


def _decoded(column: pa.Array, is_utc: bool = False) -> pa.Array:
    """Arrow has several types for text and for lists, of which later steps know one each."""
    if pa.types.is_dictionary(column.type):
        return _decoded(column.dictionary_decode(), is_utc)
    if _is_list(column):
        return regrouped(_decoded(column.flatten(), is_utc), column, column.is_null())
    if column.type in _TEXTS or isinstance(column.type, pa.JsonType):
        with suppress(pa.ArrowInvalid):  # Bytes that are no text are refused later, by name.
            return column.cast(pa.string())
    return column.cast(pa.timestamp("us", "UTC")) if is_utc else column
