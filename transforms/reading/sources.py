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
from transforms.reading import delta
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
        deletions: dict[str, float] = {}
        if roots := delta.roots_of([file.path for file in found]):
            found, deletions = _live(table.path, roots)
        sources = {
            file.path: SourceFile(
                file.path, file.size_in_bytes, deletions.get(file.path) or files.stamp(file)
            )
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


def _live(path: str, roots: set[str]) -> tuple[list[FileMetadata], dict[str, float]]:
    """The files without those that Delta tables have dropped, and their `LiveFile.deletions`."""
    versions = [delta.version_of(root, refresh=True) for root in sorted(roots)]
    found = _match(path)  # Again, as a commit since the last look may have added files.
    deletions: dict[str, float] = {}
    for version in versions:
        inside = {
            f.path: version.file(f.path) for f in found if delta.lies_in(f.path, version.root)
        }
        live = {name: file.deletions for name, file in inside.items() if file}
        if len(live) < len(version.files) and delta.lies_in(f"{version.root}/_delta_log", path):
            raise UserError(
                f"The Delta table {version.root} names files that are not in its folder. "
                "Copy it whole. A shallow clone cannot be read."
            )
        found = [file for file in found if file.path in live or file.path not in inside]
        deletions |= live
    return found, deletions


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
    if root := delta.root_of(path):  # Its log has the values, whatever its folders are called.
        return partitions_of(f"{root}/") | delta.version_of(root).live_file(path).partitions
    pairs = re.findall(r"(?<=/)([^/=]+)=([^/]*)(?=/)", path)
    return {
        unquote(name): None if value == "__HIVE_DEFAULT_PARTITION__" else unquote(value)
        for name, value in pairs
    }
