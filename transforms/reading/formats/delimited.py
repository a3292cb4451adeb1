"""CSV, TSV and their kin, parsed by Arrow one block at a time."""

import csv
import functools
import itertools
import re
import tempfile
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pyarrow import csv as arrow_csv

from configs.errors import UserError
from configs.sections.tables import Table
from transforms.reading import sql
from transforms.reading.formats.cells import TOP_LINES, Broken, Cells, first_full_row, locate, plain
from transforms.reading.formats.lines import MAX_LINE, NUL, blocks, broken_line

_HINT = (
    "If the file has no header, list its `columns`. "
    "If its columns are split by something unusual, such as '::', set `separator`."
)
_COMMENT = re.compile(r"#+(\s|$)|\s*$")
_MARK = "\0"  # No decoded text holds it.
_UNIT_SEPARATOR = "\x1f"


@dataclass(frozen=True)
class Header:
    separator: str
    names: list[str]
    lines: int  # How many lines stand above the first row.


def names(path: str, table: Table) -> list[str]:
    header = _read_header(path, table)
    return header.names if header else []


def read(
    path: str, table: Table, wanted: Sequence[str], optional: Collection[str]
) -> Iterator[Cells]:
    header = _read_header(path, table, [name for name in wanted if name not in optional])
    if header is None:
        return
    positions = locate(wanted, optional, header.names, path, _HINT)
    texts = _below(blocks(path, table.encoding), header.lines)
    separator, quote = header.separator, table.quote
    if len(separator) > 1:  # Arrow splits on one character, and such files use no quotes.
        texts = (text.replace(header.separator, _UNIT_SEPARATOR) for text in texts)
        separator, quote = _UNIT_SEPARATOR, ""
    if quote:
        texts = _whole_rows(texts, header, quote, table.escape)
    dialect = {
        "delimiter": separator,
        "quote_char": quote or False,
        "escape_char": table.escape or False,
    }
    above = header.lines
    for text in filter(None, texts):
        cells = _parse(text, header, dialect, positions, above)
        above += len(cells.rows) + len(cells.broken)
        yield cells


def _read_header(path: str, table: Table, wanted: Sequence[str] = ()) -> Header | None:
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


def _sniff(sample: str, path: str) -> str:
    try:
        return _sniffed_separator(sample)
    except sql.QueryError as error:
        raise UserError(f"Cannot tell what separates {path}'s columns. Set `separator`.") from error


@functools.lru_cache(maxsize=64)
def _sniffed_separator(sample: str) -> str:
    # Only the separator is taken: on a ragged file the sniffer's other guesses skip good rows.
    # The sample holds rows, so its file has no name under which a kill could leave it behind.
    with tempfile.TemporaryFile("w", encoding="utf-8") as file:
        print(sample, file=file)
        file.seek(0)
        options = "all_varchar = true, null_padding = true, ignore_errors = true"
        path = f"/dev/fd/{file.fileno()}"
        found = sql.query(f"SELECT Delimiter FROM sniff_csv($path, {options})", path=path)
    return found[0][0].as_py()


def _split(line: str, separator: str, quote: str) -> list[str]:
    if len(separator) > 1 or not quote or len(line) > csv.field_size_limit():
        return line.split(separator)
    return next(csv.reader([line], delimiter=separator, quotechar=quote))


def _below(texts: Iterator[str], lines: int) -> Iterator[str]:
    for text in texts:
        *skipped, rest = text.split("\n", lines)
        lines -= len(skipped)
        yield rest


def _whole_rows(texts: Iterator[str], header: Header, quote: str, escape: str) -> Iterator[str]:
    """Blocks that end outside quotes, with each badly quoted line made too wide to parse.

    Arrow lets a stray quote swallow the rows below it, up to the next quote, without a word.
    """
    q, s, e = re.escape(quote), re.escape(header.separator), re.escape(escape)
    escaped = f"|{e}." if escape else ""

    def row(not_in_quotes: str) -> str:
        quoted = f"(?<![^{s}\n]){q}(?:[^{q}{e}{not_in_quotes}]++|{q}{q}{escaped})*+{q}(?= *[{s}\n])"
        return f"(?:[^{q}{e}\n]++|{quoted}|(?<=[^{s}\n]){q}{escaped})*+\n"

    lines = re.compile("(?:" + row("\n") + ")*+", re.DOTALL)  # rows of one line each
    long_row = re.compile(row(""), re.DOTALL)
    held = ""
    for block in itertools.chain(filter(None, texts), [""]):
        text, held, parts, at = held + block, "", [], 0
        if quote not in text:
            yield text
            continue
        while at < len(text):
            end = lines.match(text, at).end()  # type: ignore[union-attr]
            parts.append(text[at:end])
            if (long := long_row.match(text, end)) and not _swallows_rows(long[0], header):
                parts.append(long[0])
                at = long.end()
                continue
            if end == len(text) or (not long and block and len(text) - end < MAX_LINE):
                held = text[end:]  # The quote may close in the next block.
                break
            at = text.index("\n", end) + 1
            line = text[end : at - 1].replace(quote, _MARK)
            parts.append(f"{line}{_MARK}{header.separator * len(header.names)}\n")
        yield "".join(parts)


def _swallows_rows(text: str, header: Header) -> bool:
    """Whether the lines of what seems one row, its first included, are mostly rows themselves."""
    # In prose a space follows each comma.
    mark = "\t" if header.separator == "\t" else f"{re.escape(header.separator)}(?! )"
    marks = len(header.names) - 1
    first, *others = filter(None, text.split("\n"))
    full = sum(len(re.findall(mark, line)) == marks for line in others)
    return 0 < marks <= first.count(header.separator) and full > len(others) / 2


def _parse(
    text: str, header: Header, dialect: dict, positions: dict[str, int], above: int
) -> Cells:
    broken: list[Broken] = []

    def set_aside(row: arrow_csv.InvalidRow) -> str:
        line = row.text.replace(_UNIT_SEPARATOR, header.separator)
        more = "more" if row.actual_columns > row.expected_columns else "fewer"
        reason = f"{more} cells than the {len(header.names)} columns (see `separator`, `columns`)"
        if _MARK in line:
            line = line.rpartition(_MARK)[0].replace(_MARK, dialect["quote_char"])
            reason = "an open quote would swallow the rows below (see `quote`, `escape`)"
        broken.append(broken_line(above + row.number, reason, line))
        return "skip"

    content = text.encode()
    read = range(len(header.names)) if NUL in text else positions.values()
    used = {str(at): pa.string() for at in read} or {"0": pa.string()}
    parsed = arrow_csv.read_csv(
        pa.BufferReader(content),
        arrow_csv.ReadOptions(
            column_names=[str(at) for at in range(len(header.names))],
            block_size=len(content) + 1,
            use_threads=False,
        ),
        arrow_csv.ParseOptions(
            **dialect,
            newlines_in_values=True,
            ignore_empty_lines=False,
            invalid_row_handler=set_aside,
        ),
        arrow_csv.ConvertOptions(column_types=used, include_columns=list(used), check_utf8=False),
    )
    rows = np.arange(len(parsed) + len(broken)) + above + 1
    rows = np.delete(rows, [row.row - above - 1 for row in broken])
    if NUL in text:
        lines = pc.binary_join_element_wise(*parsed.columns, header.separator)
        bad = pc.match_substring(lines, NUL).to_numpy()
        broken += [broken_line(int(rows[at]), "", lines[at].as_py()) for at in np.flatnonzero(bad)]
        parsed, rows = parsed.filter(~bad), rows[~bad]
    columns = {name: parsed[str(at)].combine_chunks() for name, at in positions.items()}
    return Cells(columns, rows, broken)
