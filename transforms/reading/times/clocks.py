"""A date in one column, and the time of day in another."""

import re

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from transforms.reading.times import spellings
from transforms.reading.values import NO_TEXT, ids, matches, present

_SECONDS_A_DAY = 86_400
_BEFORE_CLOCK = r"^\S{6,}[ T](\d\d?:)"  # A spreadsheet dates its clocks 1899-12-30.
_FRACTION = r"^(0|0?[.,]\d+|\d(\.\d+)?[eE]-\d+)$"


def split_pattern(pattern: str) -> tuple[str, str | None]:
    """A `time_format` as the date's and the clock's. It need not name the clock's."""
    found = re.fullmatch(r"(.*?)[ T,]*(%-?[HIX].*)", pattern)
    return (found[1], found[2]) if found else (pattern, None)


def without_clock(dates: pa.Array) -> pa.Array:
    """Exports often write a date as its midnight."""
    if pa.types.is_timestamp(dates.type) and not dates.type.tz:
        return dates.cast(pa.date32())
    if not pa.types.is_string(dates.type):
        return dates
    encoded = dates.dictionary_encode()
    days = pc.replace_substring_regex(encoded.dictionary, r"(T|,? )\d\d?:\d\d.*$", "")
    return days.take(encoded.indices)


def read(cells: pa.Array, pattern: str | None) -> tuple[pa.Array, pa.Array]:
    """Microseconds since midnight, and the offset from UTC. Each is null where there is none."""
    if pa.types.is_duration(cells.type):
        micros = cells.cast(pa.duration("us"), safe=False).cast(pa.int64())
        return micros, pa.nulls(len(cells), pa.int64())
    encoded = cells.dictionary_encode()
    words = present(encoded.dictionary)
    clocks = pc.replace_substring_regex(words, _BEFORE_CLOCK, r"\1")
    clocks = pc.replace_substring_regex(clocks, r"^(\d\d?)[.h](\d\d)\.(\d\d)$", r"\1:\2:\3")
    clocks = pc.if_else(matches(clocks, r"^\d\d?:\d\d|^\d{6}Z?$"), clocks, NO_TEXT)
    dated = pc.binary_join_element_wise("1970-01-01", clocks, " ")
    dated = pc.replace_substring_regex(dated, r" (\d\d)(\d\d)(\d\d)", r" \1:\2:\3")
    micros, offsets = spellings.read(dated, day_first=lambda: True)
    if pattern and "%z" not in pattern.lower():
        micros = pc.coalesce(_by_pattern(words, pattern), micros)
    elif not matches(words, r"^[1-9]\d*([.,]\d+)?$").any():  # 0.30 beside 9.30 is no fraction.
        micros = pc.coalesce(micros, _of_fractions(words))
    return micros.take(encoded.indices), offsets.take(encoded.indices)


def _by_pattern(words: pa.Array, pattern: str) -> pa.Array:
    if pattern in ("%H", "%H%M", "%H%M%S"):  # Stored as a number, 00:05 is 5.
        words = pc.utf8_lpad(ids(words).values, len(pattern), "0")
    dated = pc.binary_join_element_wise("1970", words, " ")
    return spellings.strptime(dated, [f"%Y {pattern}"])


def _of_fractions(words: pa.Array) -> pa.Array:
    """A spreadsheet stores noon as 0.5."""
    fractions = pc.if_else(matches(words, _FRACTION), words, NO_TEXT)
    days = pc.replace_substring(fractions, ",", ".").cast(pa.float64())
    seconds = np.rint(days.to_numpy(zero_copy_only=False) * _SECONDS_A_DAY)
    return pa.array(seconds * 1e6, from_pandas=True).cast(pa.int64())
