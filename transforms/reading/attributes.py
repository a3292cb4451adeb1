"""What a catalogue says of an item beside its features: when it came out, and what filters see."""

from collections.abc import Iterator

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from configs.errors import UserError
from configs.sections.tables import Items
from transforms.arrays import whole
from transforms.columns import ATTRIBUTE
from transforms.reading import values
from transforms.reading.features import feature_numbers
from transforms.reading.rows import RowReader
from transforms.reading.values import NO_TEXT, mask, matches

_SEPARATOR = "|"


def release(reader: RowReader, column: str) -> tuple[pa.Array, pa.Array]:
    """Each row's year, and its time in microseconds where the cell gives more than a year."""
    cells = reader.cells(column)
    years = values.years(cells)
    if not pa.types.is_temporal(cells.type):
        words = values.texts(cells)
        if not reader.table.time_format:
            _refuse_serial_days(words.drop_null(), f"Column {column!r} of {reader.path}")
        short = r"\d{1,4}" if reader.table.time_format else r"\d{1,7}"
        cells = pc.if_else(matches(words, rf"^-?{short}([.,]0+)?$|\)$"), NO_TEXT, words)
    try:
        times = reader.time_column(column).read(cells)
    except UserError:  # Across many years, it hardly matters that day and month stay unsettled.
        if pc.count_distinct(years).as_py() <= 2:
            raise
        times = pa.nulls(len(cells), pa.int64())
    of_times = pc.year(times.cast(pa.timestamp("us", reader.table.timezone))).cast(pa.float32())
    return pc.coalesce(years, of_times), times.cast(pa.float64(), safe=False)


def _refuse_serial_days(words: pa.Array, label: str) -> None:
    serial = words.filter(matches(words, r"^[1-6]\d{4}([.,]\d+)?$"))
    if len(serial) > len(words) / 2:
        raise UserError(
            f"{label} holds numbers such as {serial[0]}, which are no years. If they are a "
            "spreadsheet's dates, set `time_format: spreadsheet` beside the catalogue's `path`."
        )


def read(reader: RowReader, table: Items) -> Iterator[tuple[str, pa.Array]]:
    """Numeric features with all their digits, and the columns of `filters` as text."""
    for name, feature in table.features.items():
        if feature.type == "numeric":
            yield name, feature_numbers(reader, feature.column or name, feature)
    for name in _own_filters(table):
        cells = reader.cells(name, lists=True)
        if values.is_list(cells):
            cells = pc.binary_join(cells.cast(pa.list_(pa.string())), _SEPARATOR)
        yield name, values.texts(cells)


def completed(rows: pa.Table, table: Items) -> pa.Table:
    """Adds the features that filters see as they are, and gives each of `filters` its type."""
    for name, feature in table.features.items():
        if feature.type in ("categorical", "multi_hot"):
            rows = rows.append_column(ATTRIBUTE + name, rows[f"feature.{name}"])
    for name in _own_filters(table):
        words = whole(rows[ATTRIBUTE + name])
        if not table.decimal and _needs_decimal_mark(words):
            example = words.filter(values.numbers(words, None).bad)[0].as_py()
            raise UserError(
                f"Column {name!r} of {table.path} holds numbers such as {example!r}. "
                'Set `decimal` to "," or "." to say how they are read.'
            )
        rows = rows.drop_columns(ATTRIBUTE + name)
        rows = rows.append_column(ATTRIBUTE + name, _typed(words, table.decimal))
    return rows


def _own_filters(table: Items) -> list[str]:
    """Those that are not attributes already."""
    taken = {name for name, f in table.features.items() if f.type not in ("text", "vector")}
    taken |= {"released"} if table.released else set()
    return [name for name in dict.fromkeys(table.filters) if name not in taken]


def _needs_decimal_mark(words: pa.Array) -> bool:
    unset, *marked = (values.numbers(words, mark).bad.any() for mark in (None, ",", "."))
    return bool(unset and not all(marked))


def _typed(words: pa.Array, decimal: str | None) -> pa.Array:
    """Numbers where every cell is one, lists where any cell is one, and text otherwise."""
    numbers, bad = values.numbers(words, decimal)
    is_code = matches(words, r"^0\d|^\d{16}")  # A number would lose zeros or digits.
    if numbers.null_count < len(numbers) and not (bad | is_code).any():
        return numbers
    if not matches(words, r"\||^\[.*\]$").any():
        return values.ids(words).values
    lists = values.lists(words, _SEPARATOR)
    entries = values.ids(lists.flatten()).values
    owners = pc.list_parent_indices(lists).to_numpy()[mask(entries.is_valid())]
    splits = np.searchsorted(owners, np.arange(len(lists) + 1)).astype(np.int32)
    return pa.ListArray.from_arrays(splits, entries.drop_null())
