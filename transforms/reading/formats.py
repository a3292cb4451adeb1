"""Any format as a stream of cells, in pieces that Beam workers can share out."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass

import pyarrow as pa

from configs.tables import Table
from transforms.reading import delimited, json_lines, parquet
from transforms.reading.cells import Cells, plain
from transforms.reading.sources import SourceFile, format_of, partitions_of

PIECE_ROWS = 1_000_000
_READERS = {"csv": delimited, "jsonl": json_lines, "parquet": parquet}


@dataclass(frozen=True)
class Piece:
    """A file, or a run of its Parquet row groups."""

    path: str
    groups: range | None = None


def pieces(file: SourceFile, table: Table) -> list[Piece]:
    if format_of(file.path, table) != "parquet":
        return [Piece(file.path)]
    sizes = parquet.group_sizes(file.path)
    found, start, rows = [], 0, 0
    for stop, size in enumerate(sizes, 1):
        rows += size
        if rows >= PIECE_ROWS or stop == len(sizes):
            found.append(Piece(file.path, range(start, stop)))
            start, rows = stop, 0
    return found or [Piece(file.path)]


def stored_names(path: str, table: Table) -> list[str]:
    """The columns inside a file, which its folders may add to."""
    return _READERS[format_of(path, table)].names(path, table) or []


def read_cells(piece: Piece, table: Table, wanted: Iterable[str | None]) -> Iterator[Cells]:
    """Streams the wanted columns, whatever the format."""
    names = list(dict.fromkeys(filter(None, wanted)))
    folders = {plain(name): value for name, value in partitions_of(piece.path).items()}
    given = {name: folders[plain(name)] for name in names if plain(name) in folders}
    if given:  # A column in the file wins over a folder of its name.
        stored = {plain(name) for name in stored_names(piece.path, table)}
        given = {name: value for name, value in given.items() if plain(name) not in stored}
    names = [name for name in names if name not in given]
    if piece.groups:
        stream = parquet.read(piece.path, table, names, piece.groups)
    else:
        stream = _READERS[format_of(piece.path, table)].read(piece.path, table, names)
    for cells in stream:
        for name, value in given.items():
            cells.columns[name] = pa.repeat(pa.scalar(value, pa.string()), len(cells.rows))
        yield cells
