"""The neighbours among the training days on disk: `<output>/neighbours/`."""

from typing import Self

import numpy as np

from transforms.cooccurrence.neighbours import Neighbours
from transforms.dataset import Dataset
from transforms.storage import files
from transforms.storage.records import Record


class StoredNeighbours(Record):
    until: int
    """The events before this time were counted."""
    events: str
    """A fingerprint of those events."""
    size: int
    """Of the table's file."""

    @staticmethod
    def path(output: str) -> str:
        return files.join(output, "neighbours", "record.json")

    @classmethod
    def usable(cls, dataset: Dataset) -> Self | None:
        """The stored table's record, if it is whole and holds today's training days alone."""
        output = dataset.store.root
        stored = cls.latest(output)
        if stored is None or stored.until > dataset.validation_from:
            return None
        is_whole = (
            files.listing(files.join(output, "neighbours")).get(_table(output)) == stored.size
        )
        is_current = stored.events == dataset.fingerprint_before(stored.until)
        return stored if is_whole and is_current else None

    @classmethod
    def save(cls, dataset: Dataset, until: int, neighbours: Neighbours) -> None:
        output = dataset.store.root
        files.remove(cls.path(output))  # No record may describe another table than its own.
        with files.writing(_table(output)) as file:
            np.savez(file, **vars(neighbours))
            size = file.tell()
        events = dataset.fingerprint_before(until)
        cls(until=until, events=events, size=size).write(cls.path(output))

    def load(self, dataset: Dataset) -> Neighbours:
        with files.reading(_table(dataset.store.root)) as file, np.load(file) as arrays:
            return Neighbours(**arrays)


def _table(output: str) -> str:
    return files.join(output, "neighbours", "table.npz")
