"""Excel and OpenDocument workbooks, read whole by calamine."""

import datetime
import io
import re
import zipfile
import zlib
from collections.abc import Collection, Iterator, Sequence
from contextlib import suppress
from typing import NamedTuple

import numpy as np
import pyarrow as pa
from python_calamine import (
    CalamineError,
    CalamineSheet,
    CalamineWorkbook,
    MergedCellsNotSupported,
    SheetVisibleEnum,
)

from configs.errors import UserError
from configs.sections.tables import Table
from transforms.reading.formats.cells import TOP_LINES, Broken, Cells, first_full_row, locate, plain
from transforms.reading.formats.formulas import UNCALCULATED, with_uncalculated_marked
from transforms.reading.formats.lines import opened, stored
from transforms.runtime.progress import say

_HINT = "If the sheet has no header, list its `columns`. `sheet` names another sheet."
_NO_VALUE = "holds a formula that was never calculated (open the workbook and save it)"
_OTHER_TABLES = re.compile(r"return|retour|refund|cancel|summary|total|pivot", re.IGNORECASE)


class _Sheet(NamedTuple):
    name: str
    is_hidden: bool
    header: list[str]
    rows: dict[int, list]  # those below the header, by number


def names(path: str, table: Table) -> list[str]:
    """The columns of the first sheet that can be read."""
    sheet = next((s for s in _sheets(path, table, (), TOP_LINES) if not s.is_hidden), None)
    if sheet is None:
        return []
    columns = zip(sheet.header, *sheet.rows.values(), strict=False)
    unread = [name for name, *cells in columns if cells.count(UNCALCULATED) > len(cells) / 2]
    for name in unread:
        say(f"Column {name!r} of {path} {_NO_VALUE}.")
    return [name for name in sheet.header if name not in unread]


def read(
    path: str, table: Table, wanted: Sequence[str], optional: Collection[str]
) -> Iterator[Cells]:
    """Reads each sheet that has the wanted columns. The rows of the others are skipped."""
    needed = [name for name in wanted if name not in optional]
    sheets = list(_sheets(path, table, needed))
    shown = [sheet for sheet in sheets if not sheet.is_hidden]
    if not shown:
        return
    first = next((sheet for sheet in shown if not _lacking(sheet, needed)), shown[0])
    skipped: list[Broken] = []
    for sheet in sheets:
        if sheet is not first and (why := _why_skipped(sheet, first, needed)):
            reason = f"sheet {sheet.name!r} {why} (see `sheet`)"
            skipped += [Broken(number, reason, sheet.name, False) for number in sheet.rows]
        else:
            yield from _cells(sheet, locate(wanted, optional, sheet.header, path, _HINT), table)
    if skipped:
        yield Cells({name: pa.array([], pa.string()) for name in wanted}, np.arange(0), skipped)


def _lacking(sheet: _Sheet, needed: Sequence[str]) -> list[str]:
    return [name for name in needed if plain(name) not in map(plain, sheet.header)]


def _why_skipped(sheet: _Sheet, first: _Sheet, needed: Sequence[str]) -> str | None:
    if sheet.is_hidden:
        return "is hidden"
    if lacking := _lacking(sheet, needed):
        return f"has no column {lacking[0]!r}"
    # Only its name tells a sheet of returns from a month that gained a column.
    differs = {*map(plain, sheet.header), ""} != {*map(plain, first.header), ""}
    return "is another table" if differs and _OTHER_TABLES.search(sheet.name) else None


def _cells(sheet: _Sheet, positions: dict[str, int], table: Table) -> Iterator[Cells]:
    """One batch, or several where a column mixes real dates with text for `time_format`."""
    mixed = [
        place
        for place, at in enumerate(positions.values())
        if table.time_format and _mixes_dates([row[at] for row in sheet.rows.values()])
    ]
    broken: list[Broken] = []
    batches: dict[tuple[bool, ...], dict[int, list]] = {}
    for number, row in sheet.rows.items():
        cells = [row[at] for at in positions.values()]
        if UNCALCULATED in cells:
            name = list(positions)[cells.index(UNCALCULATED)]
            broken.append(Broken(number, f"{name} {_NO_VALUE}", f"sheet {sheet.name}"))
        elif all(cell == "" for cell in cells):
            broken.append(Broken(number, "blank", ""))
        else:
            kinds = tuple(isinstance(cells[at], datetime.date) for at in mixed)
            batches.setdefault(kinds, {})[number] = cells
    for rows in batches.values() or [{}]:
        columns = {
            name: _column([cells[at] for cells in rows.values()], table)
            for at, name in enumerate(positions)
        }
        yield Cells(columns, np.array(list(rows), int), broken)
        broken = []


def _mixes_dates(cells: list) -> bool:
    return len({isinstance(cell, datetime.date) for cell in cells if cell != ""}) > 1


def _column(cells: list, table: Table) -> pa.Array:
    """Cells keep their type where `time_format` or `decimal` would misread them as text."""
    filled = [cell for cell in cells if cell != ""]
    if table.time_format and filled and all(isinstance(cell, datetime.date) for cell in filled):
        return pa.array([str(cell) or None for cell in cells]).cast(pa.timestamp("us"))
    if all(type(cell) in (int, float) for cell in filled) and any(cell % 1 for cell in filled):
        return pa.array([None if cell == "" else float(cell) for cell in cells], pa.float64())
    return pa.array([_spelled(cell, table.decimal or ".") for cell in cells], pa.string())


def _spelled(cell: object, decimal: str = ".") -> str:
    if not isinstance(cell, float):
        return str(cell)
    is_whole = cell.is_integer() and abs(cell) <= 2**53
    return str(int(cell)) if is_whole else str(cell).replace(".", decimal)


def _sheets(
    path: str, table: Table, needed: Sequence[str], most_rows: int | None = None
) -> Iterator[_Sheet]:
    """`table.sheet`, or else each sheet that has rows."""
    # A workbook is a zip archive itself, which must stay packed.
    with (opened if path.lower().endswith((".zip", ".gz")) else stored)(path) as file:
        content = file.read()
    try:
        book = CalamineWorkbook.from_filelike(io.BytesIO(with_uncalculated_marked(content)))
        if table.sheet and table.sheet not in book.sheet_names:
            raise UserError(f"{path} has no sheet {table.sheet!r}. It has: {book.sheet_names}.")
        hidden = {s.name for s in book.sheets_metadata if s.visible != SheetVisibleEnum.Visible}
        for name in [table.sheet] if table.sheet else book.sheet_names:
            if rows := _rows(book.get_sheet_by_name(name, load_merged_cells=True), most_rows):
                header, above = _header(rows, table, needed)
                below = dict(enumerate(rows[above:], above + 1))
                yield _Sheet(name, name in hidden and not table.sheet, header, below)
    except (CalamineError, zipfile.BadZipFile, zlib.error) as error:
        raise UserError(
            f"Cannot read the workbook {path}: {error}\n"
            "Check that it is whole, has no password, and is what its ending says."
        ) from error


def _rows(sheet: CalamineSheet, most_rows: int | None) -> list[list]:
    """A merged cell's value, which is stored at its top left, stands in each of its rows."""
    rows = sheet.to_python(False, most_rows)
    with suppress(MergedCellsNotSupported):
        for (top, left), (bottom, _) in sheet.merged_cell_ranges:
            for row in rows[top + 1 : bottom + 1]:
                row[left : left + 1] = rows[top][left : left + 1]
    return rows


def _header(rows: list[list], table: Table, wanted: Sequence[str]) -> tuple[list[str], int]:
    """The columns' names, and how many rows stand above the first row of data."""
    if table.columns:
        return list(table.columns[: len(rows[0])]), 0
    top = {at + 1: [*map(_spelled, row)] for at, row in enumerate(rows[:TOP_LINES])}
    naming = (n for n, row in top.items() if wanted and {*map(plain, wanted)} <= {*map(plain, row)})
    number = next(naming, None) or first_full_row(top)
    return top[number], number
