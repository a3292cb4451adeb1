"""Parquet, read by row group and column."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from configs.errors import UserError
from configs.tables import Table
from transforms.reading.cells import Cells, locate
from transforms.reading.lines import opened
from transforms.reading.values import is_readable

BATCH_ROWS = 262_144


@contextmanager
def _file(path: str) -> Iterator[pq.ParquetFile]:
    with opened(path) as file:
        # A compressed stream cannot seek to the footer.
        yield pq.ParquetFile(file if file.seekable() else pa.BufferReader(file.read()))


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
    path: str, table: Table, wanted: Sequence[str], groups: range | None = None
) -> Iterator[Cells]:
    with _file(path) as file:
        header = _flat(file.schema_arrow.empty_table()).column_names
        stored = [header[at] for at in locate(wanted, header, path)]
        above = sum(_sizes(file)[: groups.start]) if groups else 0
        for batch in file.iter_batches(BATCH_ROWS, groups, sorted(set(stored)), use_threads=False):
            flat = _flat(pa.table(batch))
            columns = [_decoded(flat[name].combine_chunks()) for name in stored]
            for name, column in zip(stored, columns, strict=True):
                if not is_readable(column[:100]):
                    raise UserError(
                        f"Column {name!r} of {path} holds {column.type}. "
                        "Save it as text, numbers, times or a list of these."
                    )
            yield Cells(dict(zip(wanted, columns, strict=True)), np.arange(len(batch)) + above + 1)
            above += len(batch)


def _sizes(file: pq.ParquetFile) -> list[int]:
    return [file.metadata.row_group(group).num_rows for group in range(file.num_row_groups)]


def _flat(table: pa.Table) -> pa.Table:
    """Nested fields as columns named like `user.id`."""
    while any(pa.types.is_struct(kind) for kind in table.schema.types):
        table = table.flatten()
    return table


def _decoded(column: pa.Array) -> pa.Array:
    return column.dictionary_decode() if pa.types.is_dictionary(column.type) else column
