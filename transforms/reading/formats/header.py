"""The top of a delimited file: its separator, its column names, and where its rows begin."""

import csv
import functools
import re
import statistics
import tempfile
from collections.abc import Sequence
from dataclasses import dataclass

from configs.errors import UserError
from configs.sections.tables import Table
from transforms.reading import sql
from transforms.reading.formats.cells import plain
from transforms.reading.formats.lines import blocks

TOP_LINES = 200
_COMMENT = re.compile(r"#+(\s|$)|\s*$")


@dataclass(frozen=True)
class Header:
    separator: str
    names: list[str]
    lines: int  # How many lines stand above the first row.


def read_header(path: str, table: Table, wanted: Sequence[str] = ()) -> Header | None:
    """The header is the first line that names the wanted columns. None for a blank file."""
    top = next(blocks(path, table.encoding, 65_536), "").split("\n")[:TOP_LINES]
    lines = {at + 1: line for at, line in enumerate(top) if not _COMMENT.match(line)}
    if not lines:
        if len(top) == TOP_LINES:
            raise UserError(f"{path} starts with {TOP_LINES} comment or blank lines. Remove them.")
        return None
    keys = {plain(name) for name in wanted}
    if not table.columns:
        for number, line in lines.items():
            if keys and all(key in plain(line) for key in keys):
                separator = table.separator or _sniff(line, path)
                names = _split(line, separator, table.quote)
                if keys <= {plain(name) for name in names}:
                    return Header(separator, names, number)
    separator = table.separator or _sniff("\n".join(lines.values()), path)
    if table.columns:
        return Header(separator, list(table.columns), min(lines) - 1)
    # With no names to go by, the first full row is what `init` and error messages show.
    rows = {number: _split(line, separator, table.quote) for number, line in lines.items()}
    first = first_full_row(rows)
    return Header(separator, rows[first], first)


def first_full_row(rows: dict[int, list[str]]) -> int:
    """The number of the first row that is as wide as most and mostly filled, as a title is not."""
    width = max(statistics.multimode(len(row) for row in rows.values()))
    full = [n for n, row in rows.items() if len(row) >= width and sum(map(bool, row)) > width / 2]
    return min(full or rows)


def _sniff(sample: str, path: str) -> str:
    try:
        return _sniffed_separator(sample)
    except sql.QueryError as error:
        raise UserError(f"Cannot tell what separates {path}'s columns. Set `separator`.") from error


@functools.lru_cache(maxsize=64)
def _sniffed_separator(sample: str) -> str:
    # Only the separator is taken: on a ragged file the sniffer's other guesses skip good rows.
    with tempfile.NamedTemporaryFile("w", encoding="utf-8", suffix=".csv") as file:
        print(sample, file=file, flush=True)
        options = "all_varchar = true, null_padding = true, ignore_errors = true"
        found = sql.query(f"SELECT Delimiter FROM sniff_csv($path, {options})", path=file.name)
    return found[0][0].as_py()


def _split(line: str, separator: str, quote: str) -> list[str]:
    if len(separator) > 1 or not quote or len(line) > csv.field_size_limit():
        return line.split(separator)
    return next(csv.reader([line], delimiter=separator, quotechar=quote))
