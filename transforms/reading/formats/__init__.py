"""Any format as a stream of cells, in pieces that Beam workers can share out."""

import os
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace

import pyarrow as pa

from configs.errors import UserError
from configs.sections.tables import Table
from transforms.reading import delta
from transforms.reading.formats import delimited, json_lines, nested, parquet, workbook
from transforms.reading.formats.cells import Cells, plain
from transforms.reading.formats.lines import zipped_name
from transforms.reading.sources import SourceFile, partitions_of

PIECE_ROWS = 1_000_000
_READERS = {"csv": delimited, "jsonl": json_lines, "parquet": parquet, "excel": workbook}
_ENDINGS = {
    "parquet": (".parquet", ".pq", ".parq"),
    "jsonl": (".jsonl", ".ndjson", ".json"),
    "excel": (".xlsx", ".xlsm", ".xlsb", ".xls", ".ods"),
}
_COMPRESSED = (".gz", ".gzip", ".bz2", ".zst")
_UNREADABLE = (".tar", ".tgz", ".7z", ".xz", ".avro", ".orc")


@dataclass(frozen=True)
class Piece:
    """A file, or a run of its Parquet row groups."""

    path: str
    groups: range | None = None


def format_of(path: str, table: Table) -> str:
    if table.format:
        return table.format
    name = zipped_name(path) if path.lower().endswith(".zip") else path
    stem, ending = os.path.splitext(name.lower())
    if ending in _COMPRESSED:
        ending = os.path.splitext(stem)[1]
    if ending in _UNREADABLE:
        raise UserError(
            f"{path} is a {ending} file. Unpack it or save it as CSV, JSON Lines or Parquet."
        )
    return next((kind for kind, endings in _ENDINGS.items() if ending in endings), "csv")


def pieces(file: SourceFile, table: Table) -> list[Piece]:
    if format_of(file.path, table) != "parquet" or table.fill_down:  # It needs the row above.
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
    """The columns inside a file. Its folders, and JSON in its cells, may add to them."""
    return _READERS[format_of(path, table)].names(path, table)


def read_cells(
    piece: Piece, table: Table, wanted: Iterable[str | None], optional: Iterable[str | None] = ()
) -> Iterator[Cells]:
    """Streams the wanted columns, whatever the format.

    An `optional` column, wanted or not, is left out of each batch whose rows lack it.
    """
    may_lack = list(filter(None, optional))
    names = list(dict.fromkeys(filter(None, [*wanted, *may_lack])))
    folders = {plain(name): value for name, value in partitions_of(piece.path).items()}
    if root := delta.root_of(piece.path):  # A column that a table gained is null in older files.
        gained = {*map(plain, delta.version_of(root).columns)} - {*map(plain, may_lack)}
        folders = dict.fromkeys(gained) | folders
    # A column in the file wins over a folder of its name, and over a field of another column.
    others = [name for name in names if plain(name) in folders or "." in name]
    stored = {*map(plain, stored_names(piece.path, table))} if others else set()
    others = [name for name in others if plain(name) not in stored]
    given = {name: folders[plain(name)] for name in others if plain(name) in folders}
    parents = {name: parent for name in others if (parent := _parent(name, stored))}
    own = list(dict.fromkeys(parents.get(name, name) for name in names if name not in given))
    if piece.groups:
        stream = parquet.read(piece.path, table, own, may_lack, piece.groups)
    else:
        stream = _READERS[format_of(piece.path, table)].read(piece.path, table, own, may_lack)
    known: dict[str, dict[str, str]] = {parent: {} for parent in parents.values()}
    for cells in stream:
        columns = dict(cells.columns)
        for name, value in given.items():
            columns[name] = pa.repeat(pa.scalar(value, pa.string()), len(cells.rows))
        for name, parent in parents.items():
            if plain(name) not in map(plain, known[parent]):  # It may begin later in the file.
                known[parent] |= fields_of(parent, columns[parent], piece.path)
            pointer = nested.chosen([name], may_lack, known[parent], piece.path).get(name)
            if pointer or name not in may_lack:
                columns[name] = nested.field(columns[parent], pointer)
        yield replace(cells, columns={name: columns[name] for name in names if name in columns})


def fields_of(name: str, cells: pa.Array, path: str) -> dict[str, str]:
    """The full name and the pointer of each field, where a column's cells hold JSON records."""
    return {f"{name}.{key}": pointer for key, pointer in nested.pointers(cells, path).items()}


def _parent(name: str, stored: set[str]) -> str | None:
    """The stored column of which a dotted name would be a field."""
    while name := name.rpartition(".")[0]:
        if plain(name) in stored:
            return name
    return None
