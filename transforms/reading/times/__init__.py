"""Cells as instants: int64 microseconds since the epoch. The machine's zone plays no part."""

from collections.abc import Callable, Iterable
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from configs.errors import UserError
from configs.sections.tables import Log, Table
from transforms.reading import sql
from transforms.reading.times import clocks, spellings
from transforms.reading.values import mask, matches, present, texts

DAY = 86_400_000_000
_UNITS = {"seconds": 1e6, "milliseconds": 1e3, "microseconds": 1.0, "nanoseconds": 1e-3}
_UNIT_BY_DIGITS = {9: "s", 10: "s", 13: "ms", 16: "us", 19: "ns"}
_SPREADSHEET_1970 = 25_569  # A spreadsheet counts days from 1899-12-30.
_FIRST, _LAST = -719_162 * DAY, 2_932_897 * DAY  # The years 1 to 9999.

_NUMBER = r"^-?\d{1,19}([.,]\d+)?([eE]\+?\d\d?)?$"
_COMPACT = r"^(19|20)\d\d(0[1-9]|1[0-2])(0[1-9]|[12]\d|3[01])(\d{4}|\d{6})?(\.0+)?$"


def day_of(time: np.ndarray | pa.Array, timezone: str) -> np.ndarray:
    """The local date of each time, as int32 days since 1970."""
    instants = pa.array(np.asarray(time, np.int64), pa.timestamp("us", timezone))
    local = instants if timezone == "UTC" else pc.local_timestamp(instants)
    return (local.cast(pa.int64()).to_numpy() // DAY).astype(np.int32)


@dataclass
class TimeColumn:
    """Reads one file's column. `whole` streams all of it, should day and month need settling."""

    label: str
    table: Table
    whole: Callable[[], Iterable[pa.Array]]

    def read(self, cells: pa.Array) -> pa.Array:
        """Null where a cell is missing or is no time."""
        typed = cells if self.table.time_format else _as_timestamps(cells)
        if pa.types.is_date(typed.type) or pa.types.is_timestamp(typed.type):
            zone = getattr(typed.type, "tz", None)
            times = typed.cast(pa.timestamp("us", zone), safe=False).cast(pa.int64())
            times = times if zone else self._localised(times)
        else:
            encoded = texts(cells).dictionary_encode()
            times = self._from_text(present(encoded.dictionary)).take(encoded.indices)
        return pc.if_else(
            pc.and_(pc.greater_equal(times, _FIRST), pc.less(times, _LAST)), times, None
        )

    def read_with_clock(self, dates: pa.Array, clock: pa.Array) -> pa.Array:
        """Each of these dates at the time of day in `clock`."""
        instants = self.read(clocks.without_clock(dates))
        # A date that is stored as an instant is midnight either in UTC or in the table's zone.
        found = instants.fill_null(0).to_numpy()
        local = day_of(found, self.table.timezone).astype(np.int64) * DAY
        midnight = pa.array(np.where(found % DAY, local, found), mask=mask(instants.is_null()))
        _, clock_format = clocks.split_pattern(self.table.time_format or "")
        since_midnight, offset = clocks.read(clock, clock_format)
        return self._instants(pc.add(midnight, since_midnight), offset)

    def _from_text(self, words: pa.Array) -> pa.Array:
        pattern = self.table.time_format
        if pattern and "%" in pattern:
            times = self._by_pattern(words, pattern)
            if isinstance(self.table, Log) and len(self.table.time_columns) == 2:
                return pc.coalesce(times, self._by_pattern(words, clocks.split_pattern(pattern)[0]))
            return times
        counts = matches(words, _NUMBER)
        if not pattern and counts.any():
            compact = matches(words, _COMPACT)
            if compact.sum() > counts.sum() / 2:
                counts[:] = False
                words = pc.replace_substring_regex(words, r"^(\d+)\.0+$", r"\1")
        times = pa.nulls(len(words), pa.int64())
        rest = mask(words.is_valid()) & ~counts
        for these, read in ((counts, self._counted), (rest, self._spelled)):
            if these.any():
                times = pc.replace_with_mask(times, pa.array(these), read(words.filter(these)))
        return times

    def _counted(self, words: pa.Array) -> pa.Array:
        """Epoch times, whose size gives their unit: each is right for the years 1973 to 5138."""
        words = pc.replace_substring(words, ",", ".")
        number = words.cast(pa.float64()).to_numpy()
        unit = self.table.time_format
        if unit == "spreadsheet":
            seconds = np.clip((number - _SPREADSHEET_1970) * 86_400, -1e12, 1e12)
            return self._localised(pa.array(np.rint(seconds).astype(np.int64) * 1_000_000))
        if not unit and np.mean((number > 30_000) & (number < 55_000)) > 0.9:
            raise UserError(
                f"{self.label} holds numbers such as {words[0]}. Set `time_format: spreadsheet` "
                "if they are a spreadsheet's dates, or `time_format: seconds`."
            )
        sizes = np.searchsorted([1e11, 1e14, 1e17], np.abs(number), side="right")
        scale = _UNITS[unit] if unit else np.array([*_UNITS.values()])[sizes]
        micros = np.rint(np.clip(number * scale, -1e18, 1e18)).astype(np.int64)
        if np.any(scale < 1):  # Nanoseconds have more digits than a float holds.
            exact = (scale < 1) & matches(words, r"^\d{4,19}$")
            micros[exact] = pc.utf8_slice_codeunits(words.filter(exact), 0, -3).cast(pa.int64())
        return pa.array(micros)

    def _spelled(self, words: pa.Array) -> pa.Array:
        return self._instants(*spellings.read(words, lambda: self._day_first))

    def _instants(self, wall_clock: pa.Array, offset: pa.Array) -> pa.Array:
        return pc.coalesce(pc.subtract(wall_clock, offset), self._localised(wall_clock))

    def _by_pattern(self, words: pa.Array, pattern: str) -> pa.Array:
        zoned = "%z" in pattern.lower() or pattern.endswith("Z")
        if pattern.endswith("%z"):
            words = pc.replace_substring_regex(words, "Z$", "+00")
        try:
            times = spellings.strptime(words, [pattern])
        except sql.QueryError as error:
            raise UserError(f"`time_format: {pattern}` is no strptime pattern: {error}") from error
        return times if zoned else self._localised(times)

    def _localised(self, wall_clock: pa.Array) -> pa.Array:
        if self.table.timezone == "UTC":
            return wall_clock
        naive = wall_clock.cast(pa.timestamp("us"))
        options = {"ambiguous": "earliest", "nonexistent": "latest"}
        return pc.assume_timezone(naive, self.table.timezone, **options).cast(pa.int64())

    @cached_property
    def _day_first(self) -> bool:
        """Only a number above 12 proves the order."""
        example = "01/02/2024"
        for cells in self.whole():
            words = texts(cells).unique()
            parts = pc.extract_regex(words, spellings.EITHER_ORDER)
            first, second = (
                mask(pc.greater(pc.struct_field(parts, at).cast(pa.int8()), 12)).any()
                for at in (0, 1)
            )
            if parts.null_count < len(parts):
                example = words.filter(parts.is_valid())[0].as_py()
            if first != second:
                return bool(first)
            if first:
                break
        day_first, month_first = spellings.patterns_for(example)
        raise UserError(
            f"{self.label} holds dates such as {example!r}, and does not settle whether the day or "
            f'the month comes first. Set `time_format: "{day_first}"` or `"{month_first}"`.'
        )


def _as_timestamps(cells: pa.Array) -> pa.Array:
    """Whole epoch times of one unit, and strict ISO 8601, cost one cast. Others stay as given."""
    if pa.types.is_string(cells.type):
        digits = pc.all(pc.ascii_is_decimal(cells)).as_py()
        for kind in [pa.int64()] if digits else [pa.timestamp("us"), pa.timestamp("us", "UTC")]:
            with suppress(pa.ArrowInvalid):
                cells[:1].cast(kind)  # Arrow is slow to fail on many cells.
                return _as_timestamps(cells.cast(kind))
    elif pa.types.is_int64(cells.type) and cells.null_count < len(cells):
        ends = pc.min_max(cells).as_py().values()
        first, last = (_UNIT_BY_DIGITS.get(len(str(end))) for end in ends)
        if first and first == last and min(ends) > 0:
            return cells.cast(pa.timestamp(first, "UTC"))
    return cells
