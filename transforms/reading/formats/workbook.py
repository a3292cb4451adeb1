"""Excel and OpenDocument workbooks, read whole by calamine."""

import io
from collections.abc import Collection, Iterator, Sequence

import numpy as np
import pyarrow as pa
from python_calamine import CalamineError, CalamineWorkbook, SheetVisibleEnum

from configs.errors import UserError
from configs.sections.tables import Table
from transforms.reading.formats.cells import Cells, locate, plain
from transforms.reading.formats.header import TOP_LINES, first_full_row
from transforms.reading.formats.lines import opened, stored

_HINT = "If the sheet has no header, list its `columns`. `sheet` names another sheet."


def names(path: str, table: Table) -> list[str] | None:
    return next((_header(rows, table, ())[0] for rows in _sheets(path, table, TOP_LINES)), None)


def read(
    path: str, table: Table, wanted: Sequence[str], optional: Collection[str]
) -> Iterator[Cells]:
    """Reads the first sheet that has the wanted columns, and each other with the same header."""
    needed = [name for name in wanted if name not in optional]
    sheets = [(rows, *_header(rows, table, needed)) for rows in _sheets(path, table)]
    headers = [{*map(plain, header)} - {""} for _, header, _ in sheets]
    fitting = [header for header in headers if header >= {*map(plain, needed)}] or headers
    for (rows, header, above), own in zip(sheets, headers, strict=True):
        if own == fitting[0]:
            columns = {
                name: pa.array([str(row[at]) for row in rows[above:]], pa.string())
                for name, at in locate(wanted, optional, header, path, _HINT).items()
            }
            yield Cells(columns, np.arange(above, len(rows)) + 1)


def _sheets(path: str, table: Table, most_rows: int | None = None) -> Iterator[list[list]]:
    """The rows of `table.sheet`, or else of each visible sheet that has any."""
    # A workbook is a zip archive itself, which must stay packed.
    with (opened if path.lower().endswith((".zip", ".gz")) else stored)(path) as file:
        content = io.BytesIO(file.read())
    try:
        book = CalamineWorkbook.from_filelike(content)
        if table.sheet and table.sheet not in book.sheet_names:
            raise UserError(f"{path} has no sheet {table.sheet!r}. It has: {book.sheet_names}.")
        shown = [s.name for s in book.sheets_metadata if s.visible == SheetVisibleEnum.Visible]
        for name in [table.sheet] if table.sheet else shown:
            if rows := book.get_sheet_by_name(name, load_merged_cells=False).to_python(
                False, most_rows
            ):
                yield rows
    except CalamineError as error:
        raise UserError(
            f"Cannot read the workbook {path}: {error}\n"
            "Check that it is whole, has no password, and is what its ending says."
        ) from error


def _header(rows: list[list], table: Table, wanted: Sequence[str]) -> tuple[list[str], int]:
    """The columns' names, and how many rows stand above the first row of data."""
    if table.columns:
        return list(table.columns[: len(rows[0])]), 0
    top = {at + 1: [*map(str, row)] for at, row in enumerate(rows[:TOP_LINES])}
    naming = (n for n, row in top.items() if wanted and {*map(plain, wanted)} <= {*map(plain, row)})
    number = next(naming, None) or first_full_row(top)
    return top[number], number
