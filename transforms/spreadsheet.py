"""CSV that is safe to open in a spreadsheet: no cell of text runs as a formula.

Such a cell gets an apostrophe in front. So does one that only looks guarded already, which lets
`unguard` restore every value exactly.
"""

from collections.abc import Iterable
from typing import BinaryIO

import pyarrow as pa
import pyarrow.compute as pc
from pyarrow import csv

_FORMULA = r"^'*(?:\s*[=+\-@＝＋－＠]|[\t\r\n])"
_NEGATIVE_NUMBER = r"^'*-\d+(?:\.\d+)?$"  # Harmless, and a common id.


def _is_formula(text: pa.Array) -> pa.Array:
    return pc.and_not(
        pc.match_substring_regex(text, _FORMULA), pc.match_substring_regex(text, _NEGATIVE_NUMBER)
    )


def guard(text: pa.Array) -> pa.Array:
    """The strings, with an apostrophe before each that a spreadsheet would run."""
    return pc.if_else(_is_formula(text), pc.utf8_replace_slice(text, 0, 0, "'"), text)


def unguard(text: pa.Array) -> pa.Array:
    """Undoes `guard`."""
    guarded = pc.and_(pc.starts_with(text, "'"), _is_formula(text))
    return pc.if_else(guarded, pc.utf8_slice_codeunits(text, 1), text)


def write_csv(file: BinaryIO, tables: Iterable[pa.Table], header: bool = True) -> None:
    """Writes tables of one schema in turn, with their text guarded. `file` stays open."""
    for table in tables:
        guarded = pa.table([_guarded(column) for column in table.columns], table.column_names)
        chunk = pa.BufferOutputStream()
        csv.write_csv(
            guarded, chunk, csv.WriteOptions(include_header=header, quoting_header="none")
        )
        file.write(chunk.getvalue().to_pybytes())
        header = False


def _guarded(column: pa.ChunkedArray) -> pa.ChunkedArray:
    if pa.types.is_dictionary(column.type):
        column = column.cast(column.type.value_type)
    return guard(column) if column.type in (pa.string(), pa.large_string()) else column
