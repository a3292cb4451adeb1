"""JSON Lines. Values stay text, so an id may be a number on one line and a string on the next."""

import json
from collections.abc import Iterator, Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from configs.errors import UserError
from configs.tables import Table
from transforms.reading import sql
from transforms.reading.cells import Broken, Cells, locate
from transforms.reading.lines import blocks

_OBJECT = "starts_with(cell, '{') AND json_valid(cell)"


def names(path: str, table: Table) -> list[str] | None:
    lines = _lines(next(blocks(path, table.encoding), "\n"))
    return list(_pointers(lines, path)) or None


def read(path: str, table: Table, wanted: Sequence[str]) -> Iterator[Cells]:
    above = 0
    pointers: list[str] = []
    for block in blocks(path, table.encoding):
        lines = _lines(block)
        rows = np.arange(len(lines)) + above + 1
        above += len(lines)
        if not pointers:
            if not (known := _pointers(lines, path)):
                continue
            pointers = [[*known.values()][at] for at in locate(wanted, list(known), path)]
        objects = pc.if_else(pc.equal(lines, ""), "{}", lines)
        values = sql.select(
            f"CASE WHEN {_OBJECT} THEN json_extract_string(cell, $pointers) END",
            objects,
            pointers=pointers,
        )
        good = values.is_valid().to_numpy(zero_copy_only=False)
        broken = [
            Broken(int(row), "not a JSON object", line)
            for row, line in zip(rows[~good], lines.filter(~good).to_pylist(), strict=True)
        ]
        values = values.filter(good)
        columns = {name: pc.list_element(values, at) for at, name in enumerate(wanted)}
        yield Cells(columns, rows[good], broken)


def _lines(block: str) -> pa.Array:
    return pc.utf8_trim_whitespace(pc.split_pattern(pa.array([block[:-1]]), "\n").flatten())


def _pointers(lines: pa.Array, path: str) -> dict[str, str]:
    """The JSON pointer of each key that these lines use. Nested keys are named like `user.id`."""
    statement = f"SELECT DISTINCT json_structure(cell) FROM cells WHERE {_OBJECT} ORDER BY ALL"
    if shapes := sql.query(statement, lines)[0].to_pylist():
        try:
            return dict(leaf for shape in shapes for leaf in _leaves(json.loads(shape), "", ""))
        except RecursionError:
            raise UserError(f"{path} nests objects too deeply. Export flatter rows.") from None
    if pc.any(pc.not_equal(lines, "")).as_py():
        raise UserError(
            f"{path} is not JSON Lines, which has one object on each line. "
            "Convert an array with `jq -c '.[]'`, or set `format`."
        )
    return {}


def _leaves(structure: dict, name: str, pointer: str) -> Iterator[tuple[str, str]]:
    for key, inner in structure.items():
        below = f"{pointer}/{key.replace('~', '~0').replace('/', '~1')}"
        if isinstance(inner, dict):
            yield from _leaves(inner, f"{name}{key}.", below)
        else:
            yield name + key, below
