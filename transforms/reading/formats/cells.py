"""What every file format yields: the wanted columns, as the file has them."""

import difflib
import statistics
from collections.abc import Collection, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from configs.errors import UserError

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
