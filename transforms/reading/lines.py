"""A text file as a stream of decoded blocks of whole lines."""

import io
import os
from collections.abc import Iterator
from contextlib import contextmanager
from typing import BinaryIO

import pyarrow as pa

from configs.errors import UserError
from transforms.reading.sources import COMPRESSIONS
from transforms.storage import files

BLOCK = 8_000_000  # characters
MAX_LINE = 4_000_000


@contextmanager
def opened(path: str) -> Iterator[BinaryIO]:
    """The file's bytes, decompressed. Damage that shows while reading becomes a UserError."""
    compression = COMPRESSIONS.get(os.path.splitext(path.lower())[1])
    try:
        with files.reading(path) as file:
            yield pa.CompressedInputStream(file, compression) if compression else file
    except (OSError, pa.ArrowInvalid) as error:
        raise UserError(
            f"Cannot read {path}: {error}\nCheck that it is whole, and is what its ending says."
        ) from error


def blocks(path: str, encoding: str, size: int | None = None) -> Iterator[str]:
    """Every block ends in a line feed, whatever ended the file's lines."""
    with opened(path) as file:
        text = io.TextIOWrapper(file, "utf-8-sig" if encoding == "utf-8" else encoding)
        try:
            while block := text.read(size or BLOCK):
                last = text.readline(MAX_LINE)
                if len(last) == MAX_LINE:
                    raise UserError(
                        f"{path} has a line of over {MAX_LINE:,} characters. "
                        "Save it with one row on each line."
                    )
                block += last
                if "\0" in block:
                    raise UnicodeError("it holds NUL bytes")
                yield block if block.endswith("\n") else block + "\n"
        except UnicodeError as error:
            raise UserError(
                f"{path} is not {encoding} text ({error}). Set `encoding` beside its `path`: "
                "Windows programs write cp1252 or utf-16. If it is Parquet, set `format: parquet`."
            ) from error
