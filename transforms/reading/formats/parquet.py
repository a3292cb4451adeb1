"""Parquet, read by row group and column."""

import zipfile
from collections.abc import Collection, Iterator, Sequence
from contextlib import contextmanager

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from configs.errors import UserError
from configs.sections.tables import Table
from transforms.reading.formats.cells import Cells, locate
from transforms.reading.formats.lines import opened
from transforms.reading.values import is_list, is_readable, lengths

BATCH_ROWS = 262_144


@contextmanager
def _file(path: str) -> Iterator[pq.ParquetFile]:
    with opened(path) as file:
        # A compressed stream cannot seek to the footer, or does so by starting again.
        seeks = file.seekable() and not isinstance(file, zipfile.ZipExtFile)
        yield pq.ParquetFile(file if seeks else pa.BufferReader(file.read()))


def group_sizes(path: str) -> list[int]:
    with _file(path) as file:
        return _sizes(file)


def names(path: str, table: Table) -> list[str] | None:
    """The columns that can be read."""
    with _file(path) as file:
        first = _flat(pa.table(next(file.iter_batches(100), file.schema_arrow.empty_table())))
    return [
        name for name in first.column_names if is_readable(_decoded(first[name].combine_chunks()))
    ]


def read(
    path: str,
    table: Table,
    wanted: Sequence[str],
    optional: Collection[str],
    groups: range | None = None,
) -> Iterator[Cells]:
    with _file(path) as file:
        header = _flat(file.schema_arrow.empty_table()).column_names
        positions = locate(wanted, optional, header, path)
        stored = [header[at] for at in positions.values()]
        # Below a list, Parquet's own paths are longer than these names, so the list is read whole.
        tops = _structs_flat(file.schema_arrow.empty_table()).column_names
        needed = {n for n in tops for name in stored if name == n or name.startswith(f"{n}.")}
        above = sum(_sizes(file)[: groups.start]) if groups else 0
        for batch in file.iter_batches(BATCH_ROWS, groups, sorted(needed), use_threads=False):
            flat = _flat(pa.table(batch))
            columns = [_decoded(flat[name].combine_chunks()) for name in stored]
            for name, column in zip(stored, columns, strict=True):
                if not is_readable(column[:100]):
                    raise UserError(
                        f"Column {name!r} of {path} holds {column.type}. "
                        f"Name one of its fields, as in `{name}.id`, or save it as text, numbers, "
                        "times or a list of these."
                    )
            rows = np.arange(len(batch)) + above + 1
            yield Cells(dict(zip(positions, columns, strict=True)), rows)
            above += len(batch)


def _sizes(file: pq.ParquetFile) -> list[int]:
    return [file.metadata.row_group(group).num_rows for group in range(file.num_row_groups)]


def _flat(table: pa.Table) -> pa.Table:
    """Nested fields as columns named like `user.id`. A field of a list of records is a list."""
    table = _structs_flat(table)
    for name, column in zip(table.column_names, table.columns, strict=True):
        if is_list(cells := column.combine_chunks()) and pa.types.is_struct(cells.type.value_type):
            splits = np.r_[0, np.cumsum(lengths(cells))].astype(np.int32)
            fields = _structs_flat(pa.table({name: cells.flatten()}))
            for dotted, entries in zip(fields.column_names, fields.columns, strict=True):
                lists = pa.ListArray.from_arrays(splits, _decoded(entries.combine_chunks()))
                table = table.append_column(dotted, lists)
    return table


def _structs_flat(table: pa.Table) -> pa.Table:
    while any(pa.types.is_struct(kind) for kind in table.schema.types):
        table = table.flatten()
    return table


def _decoded(column: pa.Array) -> pa.Array:
    return column.dictionary_decode() if pa.types.is_dictionary(column.type) else column
