"""Delta tables, whose log says which of their Parquet files and rows are live."""

import functools
import glob
import os
import re
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from types import ModuleType
from urllib.parse import unquote

import numpy as np
import pyarrow as pa
from apache_beam.io.filesystem import BeamIOError
from apache_beam.io.filesystems import FileSystems

from configs.errors import UserError

_TABLE_ENDINGS = (".parquet", ".avro", ".orc")
_OTHER_FORMATS = {"an Iceberg": "metadata/[v0-9]*.metadata.json*", "a Hudi": ".hoodie/hoodie.*"}


@dataclass(frozen=True)
class LiveFile:
    partitions: dict[str, str | None]
    deletions: float  # It changes with the file's deletion vector, and is 0 without one.


class DeltaVersion:
    """The newest version of a table, as it was when this was made."""

    def __init__(self, root: str) -> None:
        self.root = root
        with _library(root) as deltalake:
            self._table = deltalake.DeltaTable(root if "://" in root else Path(root).as_uri())
            actions = pa.table(self._table.get_add_actions())
        if self._table.metadata().configuration.get("delta.columnMapping.mode", "none") != "none":
            raise UserError(
                f"The Delta table {root} uses column mapping, which cannot be read. "
                "Copy it to a table without `delta.columnMapping.mode`, or export it as Parquet."
            )
        self.columns = [field.name for field in self._table.schema().fields]
        self.files: dict[str, LiveFile] = {}
        used = {"path", "partition", "deletion_vector"}.intersection(actions.column_names)
        for action in actions.select(list(used)).to_pylist():
            values, vector = action.get("partition") or {}, action.get("deletion_vector")
            self.files[os.path.join(root, unquote(action["path"]))] = LiveFile(
                {name: None if value is None else str(value) for name, value in values.items()},
                float(zlib.crc32(repr(vector).encode())) if vector else 0,
            )

    def file(self, path: str) -> LiveFile | None:
        return self.files.get(_absolute(path))

    def live_file(self, path: str) -> LiveFile:
        if file := self.file(path):
            return file
        raise UserError(f"The Delta table {self.root} changed while it was read. Run again.")

    @functools.cached_property
    def deleted_rows(self) -> dict[str, np.ndarray]:
        with _library(self.root):
            vectors = pa.table(self._table.deletion_vectors())
        found, root = {}, unquote(self._table.table_uri).rstrip("/")
        for uri, kept in zip(vectors["filepath"], vectors["selection_vector"], strict=True):
            path = self.root + unquote(uri.as_py()).removeprefix(root)
            found[path] = np.flatnonzero(~kept.values.to_numpy(zero_copy_only=False)) + 1
        return found


_versions: dict[str, DeltaVersion] = {}  # by root, so that a run reads the version that it listed


def version_of(root: str, refresh: bool = False) -> DeltaVersion:
    if refresh or root not in _versions:
        _versions[root] = DeltaVersion(root)
    return _versions[root]


def root_of(path: str) -> str:
    """The folder of the Delta table that a data file lies in, or "". Other formats are refused."""
    return _root_above(os.path.dirname(_absolute(path))) if path.endswith(_TABLE_ENDINGS) else ""


def roots_of(paths: list[str]) -> set[str]:
    """Looks afresh, since a folder can become a table while a process lives."""
    _root_above.cache_clear()
    return set(filter(None, map(root_of, paths)))


def deleted_rows(path: str) -> np.ndarray:
    """The numbers, from 1, of a file's rows that a deletion vector takes out."""
    if (root := root_of(path)) and version_of(root).live_file(path).deletions:
        return version_of(root).deleted_rows[_absolute(path)]
    return np.arange(0)


def lies_in(path: str, folder: str) -> bool:
    return _absolute(path).startswith(_absolute(folder).rstrip("/") + "/")


@functools.cache
def _root_above(folder: str) -> str:
    if _holds(folder, "_delta_log/[0-9]*"):
        return folder
    parent, name = os.path.split(folder)
    if "=" not in name:  # In a bucket each look is a request, which a partition is spared.
        for table_format, pattern in _OTHER_FORMATS.items():
            if _holds(folder, pattern):
                raise UserError(
                    f"{folder} is {table_format} table, which cannot be read: its files also hold "
                    "deleted and outdated rows. Export it as Parquet, or as a Delta table."
                )
    return _root_above(parent) if name and not parent.endswith(":") else ""


def _holds(folder: str, pattern: str) -> bool:
    if "://" not in folder:  # Beam takes many times as long.
        return any(glob.iglob(pattern, root_dir=folder))
    try:
        found = FileSystems.match([f"{glob.escape(folder)}/{pattern}"], limits=[1])
    except BeamIOError as error:
        if re.search(r"\b403\b|AccessDenied", str(error)):  # The folders above may be closed.
            return False
        raise
    return bool(found[0].metadata_list)


def _absolute(path: str) -> str:
    return path if "://" in path else os.path.abspath(path)


@contextmanager
def _library(root: str) -> Iterator[ModuleType]:
    try:
        import deltalake
    except ImportError:
        raise UserError(
            f"{root} is a Delta table, which needs deltalake. Run `pip install 'towerline[delta]'`."
        ) from None
    try:
        yield deltalake
    except (deltalake.exceptions.DeltaError, OSError, pa.ArrowException) as error:
        raise UserError(f"Cannot read the Delta table {root}: {error}") from error
