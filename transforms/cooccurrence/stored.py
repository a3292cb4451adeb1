"""Counts of pairs on disk: a file for each range of items, and then a record."""

import re
from collections.abc import Iterator
from typing import ClassVar, Self

import numpy as np
from scipy.sparse import csr_array, vstack

from configs.config import Config
from configs.errors import UserError
from configs.section import fingerprint
from transforms.cooccurrence.counts import PairCounts
from transforms.cooccurrence.neighbours import Neighbours, width
from transforms.dataset import Dataset
from transforms.storage import files
from transforms.storage.arrays import read_arrays, write_arrays
from transforms.storage.records import Record


class StoredPairs(Record):
    format = 2
    folder: ClassVar[str]
    """Below the output folder."""

    fingerprint: str
    """Of the events that were counted, and the settings."""
    items: int
    size: int | None = None
    """Of all the ranges' files. Format 1 does not say."""

    @classmethod
    def path(cls, output: str) -> str:
        return files.join(output, cls.folder, "counts.json")

    def clear(self, output: str) -> None:
        files.remove(self.path(output))  # First, as no record may describe other counts.
        files.remove(files.join(output, self.folder))

    def write_range(self, output: str, start: int, pairs: csr_array, totals: np.ndarray) -> None:
        arrays = {"counts": pairs.data, "items": pairs.indices, "splits": pairs.indptr}
        write_arrays(self._file(output, start), arrays | {"totals": totals})

    def commit(self, output: str) -> None:
        """Writes the record, unless nothing was counted, as in a dry run."""
        if size := sum(self._sizes(output).values()):
            self.model_copy(update={"size": size}).write(self.path(output))

    def is_whole(self, output: str) -> bool:
        return self.size in (None, sum(self._sizes(output).values()))

    def row(self, output: str, item: int) -> csr_array:
        """One item's counts, from the one file that holds them."""
        start = max(start for start in self._sizes(output) if start <= item)
        return self._read(output, start).pairs[[item - start]]

    def ranges(self, output: str) -> Iterator[tuple[int, PairCounts]]:
        """Each range's first item and its counts, in order."""
        return ((start, self._read(output, start)) for start in sorted(self._sizes(output)))

    def _sizes(self, output: str) -> dict[int, int]:
        """The size of each range's file, by its first item."""
        return {
            int(name[1]): size
            for path, size in files.listing(files.join(output, self.folder)).items()
            if (name := re.search(r"/seeds-(\d+)\.npz$", path))
        }

    def _read(self, output: str, start: int) -> PairCounts:
        arrays = read_arrays(self._file(output, start), delete="its folder")
        entries, totals = (arrays["counts"], arrays["items"], arrays["splits"]), arrays["totals"]
        return PairCounts(csr_array(entries, shape=(len(totals), self.items)), totals)

    def _file(self, output: str, start: int) -> str:
        return files.join(output, self.folder, f"seeds-{start:09}.npz")


def counts_fingerprint(config: Config, dataset: Dataset) -> str:
    similar = config.similar
    return fingerprint(dataset.fingerprint, similar.session_items, similar.pairs, config.seed)


class StoredCounts(StoredPairs):
    """The pairs of `SameSession` in the whole data set."""

    folder = "similar/counts"

    lineage: str

    @classmethod
    def current(cls, config: Config, dataset: Dataset, allow_older: bool = False) -> Self | None:
        """The counts of this data set under these settings, if they were made and are whole.

        With `allow_older`, counts from before the newest events will do.
        """
        stored = cls.latest(config.output)
        if stored is None or stored.lineage != dataset.lineage:
            return None
        fits = allow_older or stored.fingerprint == counts_fingerprint(config, dataset)
        return stored if fits and stored.is_whole(config.output) else None

    @classmethod
    def required(cls, config: Config, dataset: Dataset, allow_older: bool = False) -> Self:
        if stored := cls.current(config, dataset, allow_older):
            return stored
        raise UserError(
            f"{config.output} has no current co-occurrence counts. "
            "`towerline run` makes them when `similar.labels` is set."
        )

    def load(self, output: str) -> PairCounts:
        ranges = [counts for _, counts in self.ranges(output)]
        pairs = vstack([counts.pairs for counts in ranges], format="csr")
        return PairCounts(pairs, np.concatenate([counts.totals for counts in ranges]))


class StoredNeighbours(StoredPairs):
    """The pairs of `CloseInTime` in the training days."""

    folder = "neighbours"

    until: int
    """The events before this time were counted."""

    @classmethod
    def usable(cls, dataset: Dataset) -> Self | None:
        """The stored table's record, if it is whole and holds today's training days alone."""
        stored = cls.latest(dataset.store.root)
        if stored is None or stored.until > dataset.validation_from:
            return None
        is_current = stored.fingerprint == dataset.fingerprint_before(stored.until)
        return stored if is_current and stored.is_whole(dataset.store.root) else None

    def load(self, output: str) -> Neighbours:
        table = Neighbours.empty(self.items, width(self.items))
        for start, counts in self.ranges(output):
            rows = start + np.arange(len(counts.totals))
            table.put(rows, counts.pairs)
            table.totals[rows] = counts.totals
        return table
