"""Files on any of Beam's file systems. Nothing written here is visible until it is whole."""

import glob
import re
import uuid
import zlib
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import BinaryIO

from apache_beam.io.filesystem import CompressionTypes, FileMetadata
from apache_beam.io.filesystems import FileSystems
from apache_beam.options.pipeline_options import PipelineOptions

join = FileSystems.join
_PARTIAL = re.compile(r"/\.[^/]+\.[0-9a-f]{32}\.partial$")

guards: dict[str, Callable[[str], None]] = {}
"""By folder: a check of each path below it that is about to change. It raises to prevent that."""

# Beam's S3 client refuses to start without options. A pipeline, or a worker, sets its own.
if FileSystems._pipeline_options is None:
    FileSystems.set_options(PipelineOptions([]))


def is_bucket(path: str) -> bool:
    """Whether this is a bucket's root, which Beam takes for a malformed file name."""
    return bool(re.fullmatch(r"\w+://[\w.-]+/?", path))


def exists(path: str) -> bool:
    return not is_bucket(path) and FileSystems.exists(path)


def stamp(file: FileMetadata) -> float:
    """A number that changes when the file does.

    Beam's time for an object depends on the machine's time zone, so there the checksum is used.
    """
    if "://" not in file.path:
        return file.last_updated_in_seconds
    return float(zlib.crc32(str(FileSystems.checksum(file.path)).encode()))


def reading(path: str) -> BinaryIO:
    """The file's bytes as stored, seekable."""
    return FileSystems.open(path, compression_type=CompressionTypes.UNCOMPRESSED)


@contextmanager
def writing(path: str) -> Iterator[BinaryIO]:
    """Writes beside `path`, and renames on success."""
    _ask_guards([path])
    folder, name = FileSystems.split(path)
    partial = join(folder, f".{name}.{uuid.uuid4().hex}.partial")
    try:
        with FileSystems.create(partial, compression_type=CompressionTypes.UNCOMPRESSED) as file:
            yield file
        rename([partial], [path])
    except BaseException:
        _delete([partial])
        raise


def read(path: str) -> bytes:
    with reading(path) as file:
        return file.read()


def write(path: str, content: bytes) -> None:
    with writing(path) as file:
        file.write(content)


def listing(folder: str) -> dict[str, int]:
    """The size of every file below `folder`, by path. A missing folder holds none."""
    found = FileSystems.match([join(glob.escape(folder), "**")])[0].metadata_list
    return {file.path: file.size_in_bytes for file in found}


def rename(sources: Sequence[str], targets: Sequence[str]) -> None:
    _ask_guards(targets)
    FileSystems.rename(list(sources), list(targets))


def remove(*paths: str) -> None:
    """Deletes the files or folders that exist."""
    _ask_guards(paths)
    _delete(paths)


def remove_partials(folder: str) -> None:
    """Deletes the files below `folder` that `writing` never finished."""
    remove(*filter(_PARTIAL.search, listing(folder)))


def _delete(paths: Sequence[str]) -> None:
    if found := [glob.escape(path) for path in paths if exists(path)]:  # Beam takes globs.
        FileSystems.delete(found)


def _ask_guards(paths: Sequence[str]) -> None:
    for folder, check in list(guards.items()):
        for path in paths:
            if path.startswith(folder):
                check(path)
