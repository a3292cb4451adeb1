"""Sorts rows into those that are used and those set aside, each for its first reason."""

from collections.abc import Callable, Collection, Iterable, Iterator
from dataclasses import dataclass
from functools import cache

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from configs.conditions import Condition
from configs.errors import UserError
from configs.sections.tables import Table
from transforms.reading import values
from transforms.reading.formats import Piece, read_cells
from transforms.reading.formats.cells import Cells, filled_down
from transforms.reading.times import TimeColumn
from transforms.reading.values import mask

SET_ASIDE = pa.schema(
    {
        "source": pa.string(),
        "row": pa.int64(),
        "reason": pa.string(),
        "malformed": pa.bool_(),
        "text": pa.string(),
        "user": pa.string(),  # Null where unknown. Erasing a user finds their rows by it.
    }
)
_SHOWN = 500  # characters of a row that is set aside
_COMPARISONS = {">": pc.greater, ">=": pc.greater_equal, "<": pc.less, "<=": pc.less_equal}


@dataclass(frozen=True)
class ReadRows:
    rows: pa.Table
    set_aside: pa.Table
    dislikes: pa.Table | None = None  # those of a log's rows set aside that are kept as dislikes
    lacks: tuple[str, ...] = ()  # the optional columns that these rows did without


def row_readers(
    piece: Piece,
    table: Table,
    wanted: Iterable[str | None],
    reshaped: Callable[[Cells], Cells] = lambda cells: cells,
    optional: Collection[str] = (),
) -> Iterator["RowReader"]:
    """Streams a piece, with blank rows and those that fail `where` already set aside.

    An `optional` column that the file lacks reads as empty, and no condition on it applies.
    """
    conditions = [Condition.parse(text) for text in table.where]
    names = [*wanted, *(condition.column for condition in conditions)]
    names += [name for key, filled in table.fill_down.items() for name in (key, *filled)]

    @cache
    def time_column(name: str) -> TimeColumn:
        def whole() -> Iterator[pa.Array]:
            stream = map(reshaped, read_cells(Piece(piece.path), table, names, optional))
            return (cells.columns[name] for cells in stream if name in cells.columns)

        return TimeColumn(f"Column {name!r} of {piece.path}", table, whole)

    stream = read_cells(piece, table, names, optional)
    for key, filled in table.fill_down.items():
        stream = filled_down(stream, key, filled)
    for cells in map(reshaped, stream):
        reader = RowReader(piece.path, table, cells, time_column)
        reader.drop_filler()
        for condition in conditions:
            if reader.has(condition.column):
                reader.require(condition)
        yield reader


class RowReader:
    """One batch of cells. Reading a column through it sets aside the rows where that fails."""

    def __init__(
        self, path: str, table: Table, cells: Cells, time_column: Callable[[str], TimeColumn]
    ) -> None:
        self.path, self.table = path, table
        self._cells, self.time_column = cells, time_column
        self.failed: list[tuple[Condition, np.ndarray]] = []  # the rows that fail each `where`
        self._reasons: list[tuple[str, bool]] = []
        self._verdicts = np.full(len(cells.rows), -1, np.int32)

    def __len__(self) -> int:
        return len(self._verdicts)

    def unused(self, rows: np.ndarray, reason: str, malformed: bool = False) -> None:
        if rows.any():
            self._verdicts[rows & (self._verdicts < 0)] = len(self._reasons)
            self._reasons.append((reason, malformed))

    def malformed(self, rows: np.ndarray, reason: str) -> None:
        self.unused(rows, reason, malformed=True)

    def require(self, condition: Condition) -> None:
        failed = ~self.meets(condition)
        self.failed.append((condition, failed))
        self.unused(failed, f"filtered out by `{condition.text}`")

    def set_aside_for(self, reason: str) -> np.ndarray:
        """The rows whose first reason is this one."""
        verdicts = [number for number, (own, _) in enumerate(self._reasons) if own == reason]
        return np.isin(self._verdicts, verdicts)

    def has(self, name: str | None) -> bool:
        return name in self._cells.columns

    def cells(self, name: str, lists: bool = False) -> pa.Array:
        cells = self._cells.columns[name] if self.has(name) else pa.nulls(len(self), pa.string())
        if values.is_list(cells) and not lists:
            raise UserError(
                f"Column {name!r} of {self.path} holds lists, which suit only a multi_hot, text "
                "or vector feature. Change its type, or save one row for each value."
            )
        return cells

    def ids(self, name: str, used: np.ndarray | bool = True) -> pa.Array:
        found, rounded = values.ids(self.cells(name))
        self.malformed(rounded & used, f"{name} lost digits as a float (export it as text)")
        if b"\0" in bytes(found.buffers()[2] or b""):  # Far quicker than a look at each cell.
            self.malformed(values.matches(found, r"\x00") & used, "holds a NUL byte")
        return found

    def numbers(self, name: str) -> pa.Array:
        found, bad = values.numbers(self.cells(name), self.table.decimal)
        self.malformed(bad, f"{name} is not a number (see `decimal`)")
        return found

    def times(self, name: str, clock: str | None = None) -> pa.Array:
        column, cells = self.time_column(name), self.cells(name)
        if clock and self.has(clock):
            found, name = column.read_with_clock(cells, self.cells(clock)), f"{name} with {clock}"
        else:
            found = column.read(cells)
        self.malformed(mask(found.is_null()), f"{name} is not a time (see `time_format`)")
        return found

    def drop_filler(self) -> None:
        """Blank rows, and the headers that joining files leaves among the rows."""
        blank, header = np.ones(len(self), bool), np.ones(len(self), bool)
        for name, cells in self._cells.columns.items():
            if not pa.types.is_string(cells.type):
                return
            if not (blank | header).any():
                return
            words = pc.utf8_trim(cells, " \t\ufeff")
            blank &= ~mask(pc.not_equal(words, ""))
            header &= mask(pc.equal(pc.ascii_lower(words), name.strip().lower()))
        self.unused(blank, "blank")
        self.unused(header, "repeated header")

    def meets(self, condition: Condition) -> np.ndarray:
        name, given = condition.column, pa.array(condition.values)
        if condition.operator not in _COMPARISONS:
            found = _among(self.cells(name), given, self.table.decimal)
            return found if condition.operator == "in" else ~found
        limit = values.numbers(given, None).values[0]
        if limit.is_valid:
            return mask(_COMPARISONS[condition.operator](self.numbers(name), limit))
        iso = self.table.model_copy(update={"time_format": None})
        limit = TimeColumn(f"`{condition.text}`", iso, lambda: [given]).read(given)[0]
        if not limit.is_valid:
            raise UserError(f"`where: {condition.text}` needs a number or a date like 2024-01-31.")
        return mask(_COMPARISONS[condition.operator](self.times(name), limit))

    def finish(self, rows: pa.Table) -> ReadRows:
        """Splits `rows`, which has one row for each of this reader's."""
        aside = self._verdicts >= 0
        parts = [SET_ASIDE.empty_table()]
        if aside.any():
            reasons, malformed = (
                pa.array(part).take(self._verdicts[aside])
                for part in zip(*self._reasons, strict=True)
            )
            shown: list[pa.Array | str] = []
            for name, cells in self._cells.columns.items():
                shown += [f", {name}=" if shown else f"{name}=", values.texts(cells.filter(aside))]
            text = pc.binary_join_element_wise(*shown, "", null_handling="replace")
            users = rows["user"].filter(aside) if "user" in rows.column_names else None
            parts.append(self._set_aside(self._cells.rows[aside], reasons, malformed, text, users))
            rows = rows.filter(~aside)
        if self._cells.broken:
            numbers, reasons, text, malformed = map(pa.array, zip(*self._cells.broken, strict=True))
            filler = values.matches(text, r"^([\s,;|]*$|\s*#)")
            reasons = pc.if_else(filler, "blank or comment", reasons)
            parts.append(self._set_aside(numbers, reasons, mask(malformed) & ~filler, text, None))
        return ReadRows(rows, pa.concat_tables(parts).sort_by("row"))

    def _set_aside(
        self,
        rows: pa.Array,
        reasons: pa.Array,
        malformed: pa.Array,
        text: pa.Array,
        users: pa.Array | None,
    ) -> pa.Table:
        text = pc.replace_substring(text, "\0", r"\0")
        source, text = pa.repeat(self.path, len(rows)), pc.utf8_slice_codeunits(text, 0, _SHOWN)
        users = pa.nulls(len(rows)) if users is None else users
        return pa.table([source, rows, reasons, malformed, text, users], schema=SET_ASIDE)


def _among(cells: pa.Array, given: pa.Array, decimal: str | None) -> np.ndarray:
    """Equal as text, whatever the case, or as numbers with a fraction. "" is a missing cell."""
    words, wanted = (
        pc.utf8_lower(values.ids(both).values).fill_null("") for both in (cells, given)
    )
    found = mask(pc.is_in(words, wanted))
    for spellings in ({"1", "true"}, {"0", "false"}):
        if set(wanted.to_pylist()) & spellings:
            found |= mask(pc.is_in(words, pa.array(spellings)))
    fractions = wanted.filter(values.matches(wanted, r"^-?\d*\.\d+$"))
    if len(fractions):
        number = values.numbers(cells, decimal).values
        found |= mask(pc.is_in(number, fractions.cast(pa.float64())))
    return found
