"""JSON inside cells. Its fields are columns with dotted names, such as `events.aid`.

A field of a list of records is a list, with one entry for each record.
"""

import json
from collections.abc import Collection, Iterator, Sequence

import pyarrow as pa
import pyarrow.compute as pc

from configs.errors import UserError
from transforms.reading import sql, values
from transforms.reading.formats.cells import locate

_RECORDS = r"^\s*(\[\s*)?\{"
_AS_LIST = "CASE WHEN starts_with(cell, '[') THEN cell::JSON::JSON[] ELSE [cell::JSON] END"


def pointers(cells: pa.Array, label: str) -> dict[str, str]:
    """The JSON pointer of each field of the records in these cells, by its dotted name."""
    if not pa.types.is_string(cells.type):
        return {}
    cells = pc.utf8_ltrim_whitespace(cells.filter(values.matches(cells, _RECORDS)))
    if not len(cells):
        return {}
    records = f"SELECT unnest({_AS_LIST}) AS record FROM cells WHERE json_valid(cell)"
    shapes = sql.query(f"SELECT DISTINCT json_structure(record) FROM ({records}) ORDER BY 1", cells)
    try:
        return dict(leaf for s in shapes[0].to_pylist() for leaf in _leaves(json.loads(s), "", ""))
    except RecursionError:
        raise UserError(f"{label} nests objects too deeply. Export flatter rows.") from None


def chosen(
    wanted: Sequence[str], optional: Collection[str], fields: dict[str, str], path: str
) -> dict[str, str]:
    """The pointer of each wanted field. There are none until some cell has held a record."""
    positions = locate(wanted, optional, list(fields), path) if fields else {}
    return {name: [*fields.values()][at] for name, at in positions.items()}


def field(cells: pa.Array, pointer: str | None) -> pa.Array:
    """Each record's value as text, or each list's values. Null where a cell is no JSON."""
    cells = values.texts(cells)
    if pointer is None:
        return pa.nulls(len(cells), pa.string())
    value = "json_extract_string(cell, $pointer)"
    if values.matches(cells, r"^\[").any():
        value = f"list_transform({_AS_LIST}, lambda record: json_extract_string(record, $pointer))"
    return sql.select(f"CASE WHEN json_valid(cell) THEN {value} END", cells, pointer=pointer)


def _leaves(structure: object, name: str, pointer: str) -> Iterator[tuple[str, str]]:
    for key, inner in structure.items() if isinstance(structure, dict) else ():
        below = f"{pointer}/{key.replace('~', '~0').replace('/', '~1')}"
        if isinstance(inner, dict):
            yield from _leaves(inner, f"{name}{key}.", below)
        else:
            yield name + key, below
