"""Which files a table's path means, and what their names say."""

import glob
import os
import re
from dataclasses import dataclass
from urllib.parse import unquote

from apache_beam.io.filesystem import BeamIOError, FileMetadata
from apache_beam.io.filesystems import FileSystems

from configs.errors import UserError
from configs.sections.tables import Table
from transforms.runtime.exits import explained
from transforms.storage import files

_NOT_DATA = re.compile(
    r"(^|/)([._][^/=]*(/|$)|~\$|((readme|licen[cs]e)(\.txt)?|thumbs\.db|desktop\.ini)$)"
    r"|(\.(md|ya?ml|crc|tmp|part|partial|bak)|~|/|_\$folder\$)$",
    re.IGNORECASE,
)


class NoFiles(UserError):
    """A table's path matches no file that holds anything."""


@dataclass(frozen=True)
class SourceFile:
    path: str
    size: int
    modified: float


def list_files(table: Table) -> list[SourceFile]:
    """The table's files in order of name, without markers such as _SUCCESS and empty files."""
    try:
        found = _match(table.path)
        sources = {
            file.path: SourceFile(file.path, file.size_in_bytes, files.stamp(file))
            for file in found
            if file.size_in_bytes
        }
    except (BeamIOError, ValueError) as error:
        raise explained(error) or UserError(f"Cannot list {table.path}: {error}") from error
    if not found:
        raise NoFiles(f"There is no data file at {table.path}. Check the path.")
    if not sources:
        raise NoFiles(f"{table.path} is empty. Export it again, or check the path.")
    return [sources[path] for path in sorted(sources)]


def _match(path: str) -> list[FileMetadata]:
    path = path.rstrip("/")
    if files.is_bucket(path) or files.exists(path):
        pattern, root = glob.escape(path), path
    else:
        pattern, root = path, re.split(r"[*?\[]", path)[0].rpartition("/")[0]
    patterns = [f"{pattern}/**"] if files.is_bucket(path) else [pattern, f"{pattern}/**"]
    return [
        file
        for matched in FileSystems.match(patterns)
        for file in matched.metadata_list
        if not os.path.isdir(file.path) and not _NOT_DATA.search(file.path.removeprefix(root))
    ]


def is_data(name: str) -> bool:
    """False for what lies beside tables in a folder or an archive, such as a README."""
    return not _NOT_DATA.search(name)


def partitions_of(path: str) -> dict[str, str | None]:
    """The columns that Hive-style folders such as `country=DE/` give every row below them."""
    pairs = re.findall(r"(?<=/)([^/=]+)=([^/]*)(?=/)", path)
    return {
        unquote(name): None if value == "__HIVE_DEFAULT_PARTITION__" else unquote(value)
        for name, value in pairs
    }
