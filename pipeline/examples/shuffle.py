"""Tables on their way between workers. They wait in scratch files, and Beam groups their addresses.

The local runner holds every grouped collection in memory, several times over. This way memory
follows the size of a task, not of the log.
"""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass

import pyarrow as pa

from pipeline.preprocess.work import Work
from transforms.storage import files


@dataclass(frozen=True, order=True)
class Chunk:
    path: str
    start: int
    size: int

    def open(self) -> pa.Table:
        with files.reading(self.path) as file:
            file.seek(self.start)
            return pa.ipc.open_stream(file.read(self.size)).read_all()


@contextmanager
def spilling(work: Work, *identity: object) -> Iterator[Callable[[pa.Table], Chunk]]:
    """One worker's parcels share a file, which can be read once the block is left."""
    path, written = work.store.path(work.name("index/scratch", *identity, ending=".arrow")), 0

    def pack(table: pa.Table) -> Chunk:
        nonlocal written
        sink = pa.BufferOutputStream()
        with pa.ipc.new_stream(sink, table.schema) as stream:
            stream.write_table(table)
        content = sink.getvalue()
        file.write(content)
        written += content.size
        return Chunk(path, written - content.size, content.size)

    with files.writing(path) as file:
        yield pack
