"""The files that a manifest lists: written whole, known by size, and named when damaged."""

import hashlib
from collections.abc import Sequence
from dataclasses import dataclass

import pyarrow as pa
import pyarrow.parquet as pq

from configs.errors import UserError
from transforms.storage import files


@dataclass(frozen=True)
class Stored:
    name: str  # relative to the output folder, which can therefore move
    size: int


def write_table(path: str, table: pa.Table) -> pa.Buffer:
    """Writes Parquet with checksums, and returns its bytes."""
    sink = pa.BufferOutputStream()
    pq.write_table(
        table, sink, use_dictionary=False, write_statistics=False, write_page_checksum=True
    )
    content = sink.getvalue()
    files.write(path, content)
    return content


def read_table(path: str, columns: Sequence[str] | None = None) -> pa.Table:
    """Reads the bytes of these columns only."""
    if not files.exists(path):
        raise damaged(path)
    with files.reading(path) as stream:
        try:
            file = pq.ParquetFile(stream, page_checksum_verification=True, pre_buffer=False)
            return file.read(columns, use_threads=False)
        except (pa.ArrowInvalid, OSError) as error:
            raise damaged(path) from error


def damaged(path: str) -> UserError:
    return UserError(
        f"{path} is damaged or missing. Restore it from a backup, or delete it and run "
        "`towerline preprocess`, which rebuilds what it can."
    )


@dataclass(frozen=True)
class Store:
    """An output folder."""

    root: str

    def path(self, name: str) -> str:
        return files.join(self.root, name)

    def read(self, file: Stored, columns: Sequence[str] | None = None) -> pa.Table:
        return read_table(self.path(file.name), columns)

    def write(self, name: str, table: pa.Table) -> Stored:
        return Stored(name, write_table(self.path(name), table).size)

    def write_with_digest(self, name: str, table: pa.Table) -> tuple[Stored, str]:
        content = write_table(self.path(name), table.combine_chunks())
        return Stored(name, content.size), hashlib.sha256(content).hexdigest()[:16]
