"""Times as people and spreadsheets spell them, in microseconds on the wall clock."""

from collections.abc import Callable

import pyarrow as pa
import pyarrow.compute as pc

from transforms.reading import sql
from transforms.reading.values import NO_TEXT, matches

_YEAR_100 = -59_011_459_200_000_000
_ISO = r"^\d{4}-\d\d-\d\d([T ]\d\d:\d\d(:\d\d(\.\d+)?)?)?$"
_IN_FIGURES = r"^[\d/.-]+([T ][\d:.,]+( [AP]M| UTC)?(Z|[-+][\d:]+)?)?$"
_ZONED = (
    r"^(?P<local>.*(?::\d\d|T\d{4})[\d.,]*(?: ?[AaPp][Mm])?) ?"
    r"(?:(?:UTC|GMT)?(?P<sign>[-+])(?P<hours>[01]\d):?(?P<minutes>[0-5]\d)?(?: UTC)?|[Zz]|UTC|GMT)$"
)
EITHER_ORDER = r"^(?P<first>\d\d?)[-/.](?P<second>\d\d?)[-/.]\d{4}\b"
_DATES = ("%Y-%m-%d", "%d-%b-%Y", "%d-%B-%Y", "%b-%d-%Y", "%B-%d-%Y", "%Y-%b-%d")
_CLOCKS = ("", " %H:%M", " %H:%M:%S", " %H:%M:%S.%n", " %I:%M %p", " %I:%M:%S %p")
# Hours east of UTC, for the zones that mail and ctime name. CST, IST and BST mean several.
_ZONES = {"UT": 0, "WET": 0, "WEST": 1, "CET": 1, "CEST": 2, "EET": 2, "EEST": 3, "JST": 9}
_ZONES |= {"EDT": -4, "EST": -5, "CDT": -5, "MDT": -6, "MST": -7, "PDT": -7, "PST": -8}
_TO_TRAILING_ZONE = (
    (r",? at |\pZ+", " "),
    (r"([\dZTC]) ?(\(.*\)|\[[\w/+-]+\])$", r"\1"),  # JavaScript and Java add the zone's name.
    (r"( [-+]\d{4}) [A-Z]{3,5}$", r"\1"),  # So does Go.
    (r"^\[?(\d\d?/\pL+/\d{4}):([^\]]*)\]?$", r"\1 \2"),  # Apache: [03/Apr/2012:18:00:09 +0000]
    (r"^(\pL{3}, .*) CST$", r"\1 -0600"),  # RFC 2822 says which it is.
    # Twitter and ctime: Tue Apr 03 18:00:09 +0000 2012
    (r"(\pL{3} \d\d?) (\d\d?:[\d:.]+(?: [AP]M)?(?: \S+)?) (\d{4})\b", r"\1 \3 \2"),
)
_RESPELLINGS = (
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


def read(words: pa.Array, day_first: Callable[[], bool]) -> tuple[pa.Array, pa.Array]:
    """Each time, null if it is none, and its offset from UTC, null if it names none."""
    if not matches(words, _IN_FIGURES).all():
        words = _with_trailing_zone(words)
    zoned = pc.extract_regex(words, _ZONED)
    local = pc.coalesce(pc.struct_field(zoned, "local"), words)
    # DuckDB's cast ignores offsets and PM, so only plain ISO is left to it.
    plain = matches(local, _ISO)
    times = sql.select("epoch_us(try_cast(cell AS TIMESTAMP))", pc.if_else(plain, local, NO_TEXT))
    if not plain.all():
        others = _respelled(local.filter(~plain), day_first)
        times = pc.replace_with_mask(times, pa.array(~plain), others)
    sign, hours, minutes = (pc.struct_field(zoned, name) for name in ("sign", "hours", "minutes"))
    hours, minutes = (pc.utf8_lpad(part, 1, "0").cast(pa.int64()) for part in (hours, minutes))
    minute = pc.if_else(pc.equal(sign, "-"), -60_000_000, 60_000_000)
    return times, pc.multiply(pc.add(pc.multiply(hours, 60), minutes), minute)


def _with_trailing_zone(words: pa.Array) -> pa.Array:
    """The date, the clock and the offset, in that order and with nothing after them."""
    for pattern, replacement in _TO_TRAILING_ZONE:
        words = pc.replace_substring_regex(words, pattern, replacement)
    for name, offset in _ZONES.items():
        if pc.any(pc.ends_with(words, f" {name}")).as_py():
            after_month = rf"(\pL{{3}} .*) {name}$"
            words = pc.replace_substring_regex(words, after_month, rf"\1 {offset:+03}")
    return words


def _respelled(words: pa.Array, day_first: Callable[[], bool]) -> pa.Array:
    for pattern, replacement in _RESPELLINGS:
        words = pc.replace_substring_regex(words, pattern, replacement)
    # With a two-digit year, not even the year's place is known.
    words = pc.if_else(matches(words, r"^\S*\d{4}"), pc.utf8_rtrim_whitespace(words), NO_TEXT)
    dates = [*_DATES]
    if matches(words, EITHER_ORDER).any():
        dates.insert(0, "%d-%m-%Y" if day_first() else "%m-%d-%Y")
    return strptime(words, [date + clock for date in dates for clock in _CLOCKS])


def strptime(words: pa.Array, formats: list[str]) -> pa.Array:
    times = sql.select("epoch_us(try_strptime(cell, $formats))", words, formats=formats)
    # %Y also takes two digits, and would make 24 the year 24.
    return pc.if_else(pc.greater(times, _YEAR_100), times, None)


def patterns_for(example: str) -> tuple[str, str]:
    """The day-first and the month-first pattern for a time such as `01/02/2024 13:05`."""
    date, _, clock = example.partition(" ")
    mark = next(character for character in date if not character.isdigit())
    noon = clock.lower().endswith("m")
    fields = ["%I" if noon else "%H", "%M", "%S"][: clock.count(":") + 1]
    rest = f" {':'.join(fields)}{' %p' if noon else ''}" if clock else ""
    return f"%d{mark}%m{mark}%Y{rest}", f"%m{mark}%d{mark}%Y{rest}"
