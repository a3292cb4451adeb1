"""JSON Lines, or one JSON array. Values stay text, so an id may be a number in some rows only."""

import json
from collections.abc import Collection, Iterator, Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from configs.errors import UserError
from configs.sections.tables import Table
from transforms.reading import sql
from transforms.reading.formats import nested
from transforms.reading.formats.cells import Cells
from transforms.reading.formats.lines import NUL, blocks, broken_line, decoded
from transforms.reading.values import mask

MAX_ARRAY = 256_000_000  # characters
_ARRAY_BATCH = 100_000
_OBJECT = f"starts_with(cell, '{{') AND json_valid(cell) AND NOT contains(cell, '{NUL}')"


def names(path: str, table: Table) -> list[str]:
    lines = next(_batches(path, table), None)
    return [] if lines is None else list(_pointers(lines, path, 0))


def read(
    path: str, table: Table, wanted: Sequence[str], optional: Collection[str]
) -> Iterator[Cells]:
    above = 0
    known: dict[str, str] = {}
    pointers: dict[str, str] = {}
    for lines in _batches(path, table):
        rows = np.arange(len(lines)) + above + 1
        if not known:
            known = _pointers(lines, path, above)
        elif len(pointers) < len(wanted):  # An optional key may begin anywhere in the file.
            known |= nested.pointers(lines, path)
        above += len(lines)
        pointers = nested.chosen(wanted, optional, known, path)
        if not pointers:
            continue
        objects = pc.if_else(pc.equal(lines, ""), "{}", lines)
        values = sql.select(
            f"CASE WHEN {_OBJECT} THEN json_extract_string(cell, $pointers) END",
            objects,
            pointers=list(pointers.values()),
        )
        good = mask(values.is_valid())
        broken = [
            broken_line(int(row), "not a JSON object", line)
            for row, line in zip(rows[~good], lines.filter(~good).to_pylist(), strict=True)
        ]
        values = values.filter(good)
        columns = {name: pc.list_element(values, at) for at, name in enumerate(pointers)}
        yield Cells(columns, rows[good], broken)


def _batches(path: str, table: Table) -> Iterator[pa.Array]:
    """The text of each line, or of each element of the array."""
    with decoded(path, table.encoding) as text:
        start = text.read(1000)
        array = start + text.read(MAX_ARRAY) if start.lstrip().startswith("[") else None
    if array is None:
        for block in blocks(path, table.encoding):
            yield pc.utf8_trim_whitespace(pc.split_pattern(pa.array([block[:-1]]), "\n").flatten())
        return
    if len(array) > MAX_ARRAY:
        raise UserError(
            f"{path} is a JSON array of over {MAX_ARRAY:,} characters. "
            "Convert it to JSON Lines, as `jq -c '.[]'` does."
        )
    try:
        elements = json.loads(array)
    except (ValueError, RecursionError) as error:
        raise UserError(f"{path} starts as a JSON array, but is not one: {error}.") from None
    for at in range(0, len(elements), _ARRAY_BATCH):
        yield pa.array(map(json.dumps, elements[at : at + _ARRAY_BATCH]), pa.string())


def _pointers(lines: pa.Array, path: str, above: int) -> dict[str, str]:
    """The keys that these lines use. If they are filled but have none, the first is to blame."""
    found = nested.pointers(lines.filter(pc.starts_with(lines, "{")), path)
    at = pc.index(pc.is_in(lines, pa.array(["", "{}"])), False).as_py()
    if found or at < 0:
        return found
    line = lines[at].as_py()
    mend = "Each line must hold one whole object, or the file one array of objects."
    if line.startswith("{'"):
        mend = "Its single quotes are Python's. Write each line with `json.dumps` instead."
    raise UserError(f"{path}, line {above + at + 1} is not a JSON object: {line[:200]!r}\n{mend}")
