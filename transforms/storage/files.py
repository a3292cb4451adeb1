"""Files on any of Beam's file systems. Nothing written here is visible until it is whole."""

import glob
import re
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from typing import BinaryIO

from apache_beam.io.filesystem import CompressionTypes
from apache_beam.io.filesystems import FileSystems

join = FileSystems.join
exists = FileSystems.exists
_PARTIAL = re.compile(r"/\.[^/]+\.[0-9a-f]{32}\.partial$")


def reading(path: str) -> BinaryIO:
    """The file's bytes as stored, seekable."""
    return FileSystems.open(path, compression_type=CompressionTypes.UNCOMPRESSED)


@contextmanager
def writing(path: str) -> Iterator[BinaryIO]:
    """Writes beside `path`, and renames on success."""
    folder, name = FileSystems.split(path)
    partial = join(folder, f".{name}.{uuid.uuid4().hex}.partial")
    try:
        with FileSystems.create(partial, compression_type=CompressionTypes.UNCOMPRESSED) as file:
            yield file
        FileSystems.rename([partial], [path])
    except BaseException:
        remove(partial)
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


def remove(*paths: str) -> None:
    """Deletes the files or folders that exist."""
    FileSystems.delete([glob.escape(path) for path in paths if exists(path)])  # It takes globs.


def remove_partials(folder: str) -> None:
    """Deletes the files below `folder` that `writing` never finished."""
    remove(*filter(_PARTIAL.search, listing(folder)))
