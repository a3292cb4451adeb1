"""What every file format yields: the wanted columns, as the file has them."""

import difflib
import statistics
from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from configs.errors import UserError
from transforms.reading.values import mask, texts

TOP_LINES = 200  # A header is looked for among this many.


class Broken(NamedTuple):
    """A row that could not be cut into cells."""

    row: int
    reason: str
    text: str
    malformed: bool = True  # False for a row that is no part of the table.


@dataclass(frozen=True)
class Cells:
    columns: dict[str, pa.Array]  # By the names that the config uses.
    rows: np.ndarray  # Each row's number in its file, from 1, as a spreadsheet counts them.
    broken: list[Broken] = field(default_factory=list)


def plain(name: str) -> str:
    """A name without its case and stray spaces, and with a space for an underscore."""
    return " ".join(name.replace("_", " ").split()).casefold()


def first_full_row(rows: dict[int, list[str]]) -> int:
    """The number of the first row that is as wide as most and mostly filled, as a title is not."""
    width = max(statistics.multimode(len(row) for row in rows.values()))
    full = [n for n, row in rows.items() if len(row) >= width and sum(map(bool, row)) > width / 2]
    return min(full or rows)


def locate(
    wanted: Sequence[str],
    optional: Collection[str],
    header: Sequence[str],
    path: str,
    hint: str = "",
) -> dict[str, int]:
    """Where each wanted column is. An exact name wins over one that differs in case or spaces."""
    positions = {}
    for name in wanted:
        found = [at for at, other in enumerate(header) if other == name]
        found = found or [at for at, other in enumerate(header) if plain(other) == plain(name)]
        if len(found) > 1:
            raise UserError(f"{path} has {len(found)} columns named {name!r}. Rename all but one.")
        if found:
            positions[name] = found[0]
        elif name not in optional:
            shown = ", ".join(repr(other[:60]) for other in header[:40]) or "none"
            near = difflib.get_close_matches(plain(name), [plain(other) for other in header], 1)
            guess = [other for other in header if plain(other) in near]
            mend = f"Did you mean {guess[0]!r}?" if guess else f"Name one in the config. {hint}"
            raise UserError(f"{path} has no column {name!r}. It has: {shown}.\n{mend}".strip())
    return positions


def continues(keys: pa.Array) -> np.ndarray:
    """True for each row that has the key of the row above."""
    return np.r_[False, mask(pc.equal(keys[1:], keys[:-1]))]


def filled_down(stream: Iterable[Cells], key: str, names: Iterable[str]) -> Iterator[Cells]:
    """Where a row continues the one above, its empty cells in these columns take that row's."""
    chosen = {*map(plain, names)}
    above: dict[str, pa.Array] = {}  # the last row of the batch before

    def with_above(name: str, column: pa.Array) -> pa.Array:
        is_alike = name in above and above[name].type == column.type  # Sheets may differ.
        return pa.concat_arrays([above[name] if is_alike else pa.nulls(1, column.type), column])

    for cells in stream:
        columns = dict(cells.columns)
        if key in columns and len(cells.rows):
            is_later = continues(texts(with_above(key, columns[key])))
            for name in (name for name in cells.columns if plain(name) in chosen):
                column = with_above(name, columns[name])
                is_own = ~is_later | mask(texts(column).is_valid())
                source = np.maximum.accumulate(np.arange(len(column)) * is_own)
                columns[name] = column.take(source[1:])
            above = {name: column[-1:] for name, column in columns.items()}
        yield replace(cells, columns=columns)
