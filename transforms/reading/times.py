"""Cells as instants: int64 microseconds since the epoch. The machine's zone plays no part."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import cached_property

import duckdb
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from configs.errors import UserError
from configs.tables import Table
from transforms.reading import sql
from transforms.reading.values import NO_TEXT, mask, matches, present, texts

DAY = 86_400_000_000
_UNITS = {"seconds": 1e6, "milliseconds": 1e3, "microseconds": 1.0, "nanoseconds": 1e-3}
_SPREADSHEET_1970 = 25_569  # A spreadsheet counts days from 1899-12-30.
_FIRST, _LAST = -719_162 * DAY, 2_932_897 * DAY  # The years 1 to 9999.

_NUMBER = r"^-?\d{1,19}([.,]\d+)?([eE]\+?\d\d?)?$"
_COMPACT = r"^(19|20)\d\d(0[1-9]|1[0-2])(0[1-9]|[12]\d|3[01])(\d{4}|\d{6})?(\.0+)?$"
_ISO = r"^\d{4}-\d\d-\d\d([T ]\d\d:\d\d(:\d\d(\.\d+)?)?)?$"
_ZONED = (
    r"^(?P<local>.*(?::\d\d|T\d{4})[\d.,]*(?: ?[AaPp][Mm])?) ?"
    r"(?:(?:UTC|GMT)?(?P<sign>[-+])(?P<hours>[01]\d):?(?P<minutes>[0-5]\d)?(?: UTC)?|[Zz]|UTC|GMT)$"
)
_EITHER_ORDER = r"^(?P<first>\d\d?)[-/.](?P<second>\d\d?)[-/.]\d{4}\b"
_DATES = ("%Y-%m-%d", "%d-%b-%Y", "%d-%B-%Y", "%b-%d-%Y", "%B-%d-%Y", "%Y-%b-%d")
_CLOCKS = ("", " %H:%M", " %H:%M:%S", " %H:%M:%S.%n", " %I:%M %p", " %I:%M:%S %p")
_RESPELLINGS = (
    (r"\pZ+", " "),
    (r"^(?i:mon|tue|wed|thu|fri|sat|sun)[a-z]*,? ", ""),
    (r"^(\d{4})(\d\d)(\d\d)[T ]?(\d\d):?(\d\d):?(\d\d)", r"\1-\2-\3 \4:\5:\6"),
    (r"^(\d{4})(\d\d)(\d\d)[T ]?(\d\d):?(\d\d)$", r"\1-\2-\3 \4:\5"),
    (r"^(\d{4})(\d\d)(\d\d)$", r"\1-\2-\3"),
    (
        r"^(\w+?)(?:st|nd|rd|th)?[-/., ]+(\w+?)(?:st|nd|rd|th)?[-/., ]+(\d+)(?:T|,? |$)",
        r"\1-\2-\3 ",
    ),
    (r"(:\d\d),(\d+)$", r"\1.\2"),
    (r"(\d)([AaPp][Mm])$", r"\1 \2"),
)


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
        if pa.types.is_date(cells.type) or pa.types.is_timestamp(cells.type):
            zone = getattr(cells.type, "tz", None)
            times = cells.cast(pa.timestamp("us", zone), safe=False).cast(pa.int64())
            times = times if zone else self._localised(times)
        else:
            encoded = texts(cells).dictionary_encode()
            times = self._from_text(present(encoded.dictionary)).take(encoded.indices)
        return pc.if_else(
            pc.and_(pc.greater_equal(times, _FIRST), pc.less(times, _LAST)), times, None
        )

    def _from_text(self, words: pa.Array) -> pa.Array:
        pattern = self.table.time_format
        if pattern and "%" in pattern:
            return self._by_pattern(words, pattern)
        counts = matches(words, _NUMBER)
        if not pattern and counts.any():
            compact = matches(words, _COMPACT)
            if compact.sum() > counts.sum() / 2:
                counts[:] = False
                words = pc.replace_substring_regex(words, r"^(\d+)\.0+$", r"\1")
        times = pa.nulls(len(words), pa.int64())
        plain = matches(words, _ISO)
        rest = mask(words.is_valid()) & ~counts & ~plain
        for these, read in ((counts, self._counted), (plain, self._iso), (rest, self._spelled)):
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

    def _iso(self, words: pa.Array) -> pa.Array:
        return self._localised(_iso_micros(words))

    def _spelled(self, words: pa.Array) -> pa.Array:
        """DuckDB's cast ignores offsets and PM, so only plain ISO is left to it."""
        zoned = pc.extract_regex(words, _ZONED)
        local = pc.coalesce(pc.struct_field(zoned, "local"), words)
        plain = matches(local, _ISO)
        times = _iso_micros(pc.if_else(plain, local, NO_TEXT))
        if not plain.all():
            others = local.filter(~plain)
            dates = [*_DATES]
            for pattern, replacement in _RESPELLINGS:
                others = pc.replace_substring_regex(others, pattern, replacement)
            either = matches(others, _EITHER_ORDER)
            if either.any():
                dates.insert(0, "%d-%m-%Y" if self._day_first else "%m-%d-%Y")
            others = pc.if_else(
                matches(others, r"\d{4}"), pc.utf8_rtrim_whitespace(others), NO_TEXT
            )
            formats = [date + clock for date in dates for clock in _CLOCKS]
            times = pc.replace_with_mask(times, pa.array(~plain), _strptime(others, formats))
        sign, hours, minutes = (pc.struct_field(zoned, at) for at in (1, 2, 3))
        hours, minutes = (pc.utf8_lpad(part, 1, "0").cast(pa.int64()) for part in (hours, minutes))
        minute = pc.if_else(pc.equal(sign, "-"), -60_000_000, 60_000_000)
        offset = pc.multiply(pc.add(pc.multiply(hours, 60), minutes), minute)
        return pc.coalesce(pc.subtract(times, offset), self._localised(times))

    def _by_pattern(self, words: pa.Array, pattern: str) -> pa.Array:
        zoned = "%z" in pattern.lower() or pattern.endswith("Z")
        if pattern.endswith("%z"):
            words = pc.replace_substring_regex(words, "Z$", "+00")
        try:
            times = _strptime(words, [pattern])
        except duckdb.Error as error:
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
            parts = pc.extract_regex(words, _EITHER_ORDER)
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
        day_first, month_first = patterns_for(example)
        raise UserError(
            f"{self.label} holds dates such as {example!r}, and does not settle whether the day or "
            f'the month comes first. Set `time_format: "{day_first}"` or `"{month_first}"`.'
        )


def patterns_for(example: str) -> tuple[str, str]:
    """The day-first and the month-first pattern for a time such as `01/02/2024 13:05`."""
    date, _, clock = example.partition(" ")
    mark = next(character for character in date if not character.isdigit())
    noon = clock.lower().endswith("m")
    fields = ["%I" if noon else "%H", "%M", "%S"][: clock.count(":") + 1]
    rest = f" {':'.join(fields)}{' %p' if noon else ''}" if clock else ""
    return f"%d{mark}%m{mark}%Y{rest}", f"%m{mark}%d{mark}%Y{rest}"


def _iso_micros(words: pa.Array) -> pa.Array:
    return sql.select("epoch_us(try_cast(cell AS TIMESTAMP))", words)


def _strptime(words: pa.Array, formats: list[str]) -> pa.Array:
    times = sql.select("epoch_us(try_strptime(cell, $formats))", words, formats=formats)
    # %Y also takes two digits, and would make 24 the year 24.
    return pc.if_else(pc.greater(times, _FIRST + 100 * 366 * DAY), times, None)
