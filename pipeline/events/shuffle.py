"""Tables on their way between workers.

On a cluster they pass through Beam's shuffle, in elements of bounded size. The local runner holds
every grouped collection in memory, several times over, so there they are spilled to scratch files
and Beam groups only their addresses.
"""

import itertools
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field

import numpy as np
import pyarrow as pa

from pipeline.events.work import Work
from transforms.storage import files

MOST_BYTES = 1 << 23  # of the rows in one element


@dataclass(frozen=True, order=True)
class Chunk:
    """An Arrow table, or where it was spilled. Retries do not alter the order of chunks."""

    path: str
    start: int
    size: int
    content: bytes | None = field(default=None, compare=False, repr=False)

    def open(self) -> pa.Table:
        if self.content is not None:
            return pa.ipc.open_stream(self.content).read_all()
        with files.reading(self.path) as file:
            file.seek(self.start)
            return pa.ipc.open_stream(file.read(self.size)).read_all()


Pack = Callable[[pa.Table], Chunk]


@contextmanager
def shuffling(work: Work, *identity: object) -> Iterator[Pack]:
    """Makes chunks for a GroupByKey. Cut their rows with `bounded` first."""
    if not work.is_distributed:
        with spilling(work, *identity) as pack:
            yield pack
        return
    name, numbers = work.name("chunk", *identity, ending=""), itertools.count()

    def inline(table: pa.Table) -> Chunk:
        content = _serialised(table)
        return Chunk(name, next(numbers), content.size, content.to_pybytes())

    yield inline


@contextmanager
def spilling(work: Work, *identity: object) -> Iterator[Pack]:
    """Makes chunks that share one scratch file, which can be read once the block is left."""
    path, written = work.store.path(work.name("index/scratch", *identity, ending=".arrow")), 0

    def pack(table: pa.Table) -> Chunk:
        nonlocal written
        content = _serialised(table)
        file.write(content)
        written += content.size
        return Chunk(path, written - content.size, content.size)

    with files.writing(path) as file:
        yield pack


def bounded(rows: np.ndarray, row_bytes: float) -> list[np.ndarray]:
    """These rows, in runs that each fit one element."""
    most = max(int(MOST_BYTES / row_bytes), 1)
    return [rows[start : start + most] for start in range(0, len(rows), most)]


def _serialised(table: pa.Table) -> pa.Buffer:
    sink = pa.BufferOutputStream()
    with pa.ipc.new_stream(sink, table.schema) as stream:
        stream.write_table(table)
    return sink.getvalue()
