"""A file's bytes, unpacked, and a text file as a stream of decoded blocks of whole lines."""

import io
import re
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from typing import IO, TextIO

import pyarrow as pa

from configs.errors import UserError
from transforms.reading.formats.cells import Broken
from transforms.reading.sources import is_data
from transforms.storage import files

BLOCK = 8_000_000  # characters
MAX_LINE = 4_000_000
NUL = "\ufdd0"  # A noncharacter stands for each run of NUL bytes, at which parsers would stop.
_WIDE_TEXT = re.compile(r"([^\0]\0{1,3}){4}")  # UTF-16 or UTF-32, read as bytes
_COMPRESSIONS = {rb"\x1f\x8b": "gzip", rb"BZh\d1AY&SY": "bz2", rb"\x28\xb5\x2f\xfd": "zstd"}
_ZIP = rb"PK\x03\x04"
_NO_TEXT = {
    rb"PAR1": "is Parquet. Set `format: parquet`",
    rb"\xd0\xcf\x11\xe0": "is an Excel workbook. Set `format: excel`",
    rb"\xfd7zXZ|7z\xbc\xaf|Rar!|(?s:.{257})ustar": "is an xz, 7z, RAR or tar archive. Unpack it",
    rb"Obj\x01|ORC|ARROW1|SQLite format|%PDF|\x80[\x02-\x05]|\x93NUMPY": (
        "is in a binary format that cannot be read. Save it as CSV, JSON Lines or Parquet"
    ),
}


@contextmanager
def stored(path: str) -> Iterator[IO[bytes]]:
    """The file's bytes as they are. Damage that shows while reading becomes a UserError."""
    try:
        with files.reading(path) as file:
            yield file
    except (OSError, EOFError, pa.ArrowInvalid, zipfile.BadZipFile, zlib.error) as error:
        raise UserError(
            f"Cannot read {path}: {error}\nCheck that it is whole, and is what its ending says."
        ) from error


@contextmanager
def opened(path: str) -> Iterator[IO[bytes]]:
    """The file's bytes, unpacked as its first bytes say, whatever its ending."""
    with stored(path) as file:
        start = file.read(10)
        file.seek(0)
        codec = next((name for mark, name in _COMPRESSIONS.items() if re.match(mark, start)), None)
        if re.match(_ZIP, start):
            archive = zipfile.ZipFile(file)
            try:
                member = archive.open(_only_table(archive, path))
            except RuntimeError as error:  # A password, or a method that Python lacks.
                raise UserError(f"Cannot unpack {path}: {error}. Unpack it first.") from None
            yield member
        else:
            yield pa.CompressedInputStream(file, codec) if codec else file


def zipped_name(path: str) -> str:
    """The name of the one table in a zip archive."""
    with stored(path) as file:
        return _only_table(zipfile.ZipFile(file), path)


def _only_table(archive: zipfile.ZipFile, path: str) -> str:
    if "[Content_Types].xml" in archive.namelist():
        raise UserError(f"{path} is an Excel workbook. Set `format: excel`, or end it in .xlsx.")
    names = list(filter(is_data, archive.namelist()))
    if len(names) != 1:
        raise UserError(
            f"{path} holds {len(names):,} data files {names[:5]}, and a zip archive is read only "
            "if it holds one. Unpack it, and name the file that you want."
        )
    return names[0]


@contextmanager
def decoded(path: str, encoding: str) -> Iterator[TextIO]:
    """The file's text. Where it is none, the error says what it is."""
    try:
        with opened(path) as file:
            yield io.TextIOWrapper(file, "utf-8-sig" if encoding == "utf-8" else encoding)
    except UnicodeError as error:
        _refuse_binary(path)
        raise UserError(
            f"{path} is not {encoding} text ({error}). Set `encoding` beside its `path`: "
            "Windows programs write cp1252 or utf-16."
        ) from error


def _refuse_binary(path: str) -> None:
    with opened(path) as file:
        start = file.read(512)
    for mark, cause in _NO_TEXT.items():
        if re.match(mark, start) and b"\0" in start:
            raise UserError(f"{path} {cause}.")


def broken_line(row: int, reason: str, line: str) -> Broken:
    """A line that gives no cells. Where it holds a NUL byte, that is the reason."""
    return Broken(row, "holds a NUL byte" if NUL in line else reason, line.replace(NUL, r"\0"))


def blocks(path: str, encoding: str, size: int | None = None) -> Iterator[str]:
    """Every block ends in a line feed, whatever ended the file's lines."""
    with decoded(path, encoding) as text:
        while block := text.read(size or BLOCK):
            last = text.readline(MAX_LINE)
            if len(last) == MAX_LINE:
                raise UserError(
                    f"{path} has a line of over {MAX_LINE:,} characters. "
                    "Save it with one row on each line."
                )
            block += last
            if "\0" in block:
                _refuse_binary(path)
                if _WIDE_TEXT.search(block, 0, 100):
                    raise UnicodeError("it holds NUL bytes between its letters")
                block = re.sub("\0+", NUL, block)
            yield block if block.endswith("\n") else block + "\n"
