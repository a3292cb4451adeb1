"""Cells as text, ids, numbers and flags. Missing cells are null; so are bad ones, with a mask."""

from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from transforms.reading import sql

MAX_VALUES = 100_000  # in a list
NO_TEXT = pa.scalar(None, pa.string())
_MISSING = pa.array(["na", "n/a", "#n/a", "nan", "nat", "null", "none", "\\n", "-", "?", "<na>"])
_TRUE = pa.array(["1", "true", "t", "yes", "y"])
_FALSE = pa.array(["0", "false", "f", "no", "n", "-1"])
_SCIENTIFIC = r"^\d([.,]\d+)?[eE]\+\d\d?$|^\d\.\d+[eE]\d\d?$"
_WHOLE = r"^(-?\d+)(\.0+|,00?)$|^(0)E-\d+$"  # A decimal zero is spelled like 0E-9.
_NUMBER = r"^[-+]?(\d+\.?\d*|\.\d+)([eE][-+]?\d+)?$"
_BRACKETED = """coalesce(
    CASE WHEN json_valid(cell) THEN json_extract_string(cell, '$[*]') END,
    try_cast(cell AS VARCHAR[]),
    [cell])"""


class Parsed(NamedTuple):
    values: pa.Array
    bad: np.ndarray  # bool: the cell holds something, but not this


def mask(condition: pa.Array) -> np.ndarray:
    """A condition as NumPy booleans, false where it is null."""
    return condition.fill_null(False).to_numpy(zero_copy_only=False)


def matches(cells: pa.Array, pattern: str) -> np.ndarray:
    return mask(pc.match_substring_regex(cells, pattern))


def is_list(cells: pa.Array) -> bool:
    return isinstance(cells, pa.ListArray | pa.LargeListArray | pa.FixedSizeListArray)


def is_readable(cells: pa.Array) -> bool:
    """False for maps, lists of records and bytes that are no text."""
    try:
        texts(cells)
    except (pa.ArrowInvalid, pa.ArrowNotImplementedError):
        return False
    return True


def texts(cells: pa.Array) -> pa.Array:
    """Trimmed strings, null where empty."""
    if is_list(cells):
        cells = pc.binary_join(cells.cast(pa.list_(pa.string())), " ")
    elif pa.types.is_floating(cells.type):
        cells = pc.if_else(pc.is_nan(cells), None, cells)
    elif cells.type == pa.uuid():
        cells = sql.select("cell::VARCHAR", cells)
    trimmed = pc.utf8_trim_whitespace(cells.cast(pa.string()))
    empty = pc.equal(trimmed, "")
    return pc.if_else(empty, NO_TEXT, trimmed) if pc.any(empty).as_py() else trimmed


def ids(cells: pa.Array) -> Parsed:
    """Ids are text, but `17850.0` is `17850`. Bad ones lost digits as floats, like `1.2E+18`."""
    if pa.types.is_integer(cells.type):
        return Parsed(cells.cast(pa.string()), np.zeros(len(cells), bool))
    if pa.types.is_floating(cells.type):
        number = cells.to_numpy(zero_copy_only=False)
        rounded = np.abs(number) > 2.0 ** (np.finfo(number.dtype).nmant + 1)
        whole = (number == np.floor(number)) & ~rounded
        digits = pa.array(np.where(whole, number, 0).astype(np.int64)).cast(pa.string())
        return Parsed(pc.if_else(whole, digits, texts(cells)), rounded)
    words = texts(cells)
    if pc.all(pc.ascii_is_alnum(words), min_count=0).as_py():
        return Parsed(words, np.zeros(len(cells), bool))
    encoded = words.dictionary_encode()
    distinct = encoded.dictionary
    if pc.any(pc.ends_with(distinct, "\0")).as_py():  # It pads a field of fixed width.
        distinct = texts(pc.utf8_rtrim(distinct, "\0"))
    whole = pc.replace_substring_regex(distinct, _WHOLE, r"\1\3")
    rounded = np.zeros(len(whole), bool)
    if (floats := matches(whole, _SCIENTIFIC)).any():
        spelled = pc.replace_substring(whole.filter(floats), ",", ".")
        number = spelled.cast(pa.float64())
        # R and Spark write every digit. Spreadsheets write `E+` from 1e11 on, with six digits.
        exact, lost = ids(number)
        rounded[floats] = lost | (matches(spelled, r"E\+") & (number.to_numpy() >= 1e11))
        whole = pc.replace_with_mask(whole, pa.array(floats), exact)
    return Parsed(whole.take(encoded.indices), mask(pa.array(rounded).take(encoded.indices)))


def present(cells: pa.Array) -> pa.Array:
    """Text, null where it is a word for a missing number or time, such as NA."""
    words = texts(cells)
    return pc.if_else(pc.is_in(pc.ascii_lower(words), _MISSING), NO_TEXT, words)


def numbers(cells: pa.Array, decimal: str | None) -> Parsed:
    """Finite float64. Without a decimal mark to go by, `1,234` is bad rather than guessed."""
    if pa.types.is_integer(cells.type) or pa.types.is_boolean(cells.type):
        return Parsed(cells.cast(pa.float64(), safe=False), np.zeros(len(cells), bool))
    if pa.types.is_float64(cells.type):
        return Parsed(pc.if_else(pc.is_finite(cells), cells, None), mask(pc.is_inf(cells)))
    if pa.types.is_floating(cells.type) or pa.types.is_decimal(cells.type):
        decimal = "."
    encoded = texts(cells).dictionary_encode()
    words = present(encoded.dictionary)
    spelled = _with_point(words, decimal)
    values = pc.if_else(matches(spelled, _NUMBER), spelled, NO_TEXT).cast(pa.float64())
    values = pc.if_else(pc.is_finite(values), values, None)
    bad = pc.and_(words.is_valid(), values.is_null())
    return Parsed(values.take(encoded.indices), mask(bad.take(encoded.indices)))


def _with_point(words: pa.Array, decimal: str | None) -> pa.Array:
    """Numbers without currency signs and thousands marks, and with a decimal point."""
    words = pc.replace_substring(words, "−", "-")
    words = pc.replace_substring_regex(words, r"^([-+]?)\p{Sc}\pZ?|\pZ?\p{Sc}$", r"\1")
    group, point = (r"\.", ",") if decimal == "," else (",", r"\.")
    fraction = rf"({point}\d*)" + ("?" if decimal else "")
    grouped = rf"^[-+]?[1-9]\d{{0,2}}(([\pZ'’]\d{{3}})+({point}\d*)?|({group}\d{{3}})+{fraction})$"
    ungrouped = pc.replace_substring_regex(words, rf"[\pZ'’{group}]", "")
    words = pc.if_else(matches(words, grouped), ungrouped, words)
    if decimal == ",":  # A point that is left groups no thousands, and must not pass for a comma.
        words = pc.replace_substring(pc.replace_substring(words, ".", "?"), ",", ".")
    return words


def lists(cells: pa.Array, separator: str) -> pa.Array:
    """Lists as stored, written out like `["a", "b"]`, or joined by the separator."""
    if is_list(cells):
        return cells.cast(pa.list_(cells.type.value_type))
    words = texts(cells)
    found = pc.split_pattern(words, separator, max_splits=MAX_VALUES)
    bracketed = matches(words, r"""(?s)^\[\s*(["'].*|[^\[\]]*)\]$""")
    if bracketed.any():
        parsed = sql.select(_BRACKETED, pc.if_else(bracketed, words, "[]"))
        found = pc.if_else(bracketed, parsed.cast(found.type), found)
    return found


def lengths(cells: pa.Array) -> np.ndarray:
    return pc.list_value_length(cells).fill_null(0).to_numpy()


def regrouped(entries: pa.Array, like: pa.Array, missing: pa.Array | None = None) -> pa.Array:
    """The entries as lists that are as long as those of `like`."""
    splits = np.r_[0, np.cumsum(lengths(like))].astype(np.int32)
    return pa.ListArray.from_arrays(splits, entries, mask=missing)


def vectors(cells: pa.Array, decimal: str | None) -> Parsed:
    """Lists of finite float32, as stored or written out like `[0.1, 2]`, `0.1 2` or `0.1|2`."""
    if not is_list(cells):
        words = pc.utf8_trim(present(cells), "[](){}")
        for mark in ";|" if decimal == "," else ";|,":
            words = pc.replace_substring(words, mark, " ")
        cells = pc.ascii_split_whitespace(texts(words))
    entries = cells.flatten()
    try:
        entries = entries.cast(pa.float32(), safe=False)
    except pa.ArrowInvalid:  # Only the slower reading can tell which cells are at fault.
        entries = numbers(entries, decimal).values.cast(pa.float32(), safe=False)
    faults = np.flatnonzero(~mask(pc.is_finite(entries)))
    bad = np.zeros(len(cells), bool)
    bad[np.searchsorted(np.cumsum(lengths(cells)), faults, side="right")] = True
    return Parsed(regrouped(entries, cells, pa.array(bad | (lengths(cells) == 0))), bad)


def flags(cells: pa.Array) -> Parsed:
    words = pc.ascii_lower(present(ids(cells).values))
    true, false = pc.is_in(words, _TRUE), pc.is_in(words, _FALSE)
    values = pc.if_else(pc.or_(true, false), true, None)
    return Parsed(values, mask(words.is_valid()) & mask(values.is_null()))


def years(cells: pa.Array) -> pa.Array:
    """The year in a number, a date or a title such as `2001: A Space Odyssey (1968)`."""
    year = r"(?:1[5-9]|20)\d\d"
    forms = (
        rf"\((?P<year>{year})[^()]*\)$",
        rf"^(?P<year>{year})(?:\.0+$|\d{{4}}$|[-/.]\d|$)",
        rf"^(?:\d\d?[-/. ]+(?:\d\d?|\pL+)|\pL+\.? \d\d?)[-/., ]+(?P<year>{year})\b",
    )
    words = texts(cells)
    found = [pc.struct_field(pc.extract_regex(words, form), "year") for form in forms]
    return pc.coalesce(*found).cast(pa.float32())
