"""The counts on disk: `<output>/similar/counts/`, one file for each range of seeds."""

import io
from typing import Self

import numpy as np
from scipy.sparse import csr_array, vstack

from configs.config import Config
from configs.errors import UserError
from configs.section import fingerprint
from transforms.cooccurrence.counts import Counts
from transforms.dataset import Dataset
from transforms.storage import files
from transforms.storage.records import Record


def counts_fingerprint(config: Config, dataset: Dataset) -> str:
    similar = config.similar
    return fingerprint(dataset.fingerprint, similar.session_items, similar.pairs, config.seed)


class StoredCounts(Record):
    fingerprint: str
    lineage: str
    items: int
    seeds_per_file: int

    @staticmethod
    def folder(output: str) -> str:
        return files.join(output, "similar", "counts")

    @classmethod
    def path(cls, output: str) -> str:
        return files.join(cls.folder(output), "counts.json")

    @classmethod
    def current(cls, config: Config, dataset: Dataset) -> Self | None:
        """The counts of this data set under these settings, if they were made."""
        stored = cls.read(cls.path(config.output))
        fits = stored and stored.fingerprint == counts_fingerprint(config, dataset)
        return stored if fits else None

    @classmethod
    def required(cls, config: Config, dataset: Dataset, allow_older: bool = False) -> Self:
        """With `allow_older`, counts from before the newest events will do."""
        stored = cls.read(cls.path(config.output)) if allow_older else cls.current(config, dataset)
        if stored and stored.lineage == dataset.lineage:
            return stored
        raise UserError(
            f"{config.output} has no current co-occurrence counts. "
            "`towerline run` makes them when `similar.labels` is set."
        )

    def ranges(self) -> list[range]:
        every, size = range(self.items), self.seeds_per_file
        return [every[start : start + size] for start in every[::size]]

    def write_range(self, output: str, seeds: range, counts: Counts) -> None:
        pairs, content = counts.pairs, io.BytesIO()
        np.savez(
            content,
            counts=pairs.data,
            items=pairs.indices,
            splits=pairs.indptr,
            totals=counts.totals[seeds.start : seeds.stop],
        )
        files.write(self._file(output, seeds), content.getvalue())

    def load(self, output: str) -> Counts:
        pairs, totals = zip(*(self._read(output, seeds) for seeds in self.ranges()), strict=True)
        return Counts(vstack(pairs, format="csr"), np.concatenate(totals))

    def row(self, output: str, seed: int) -> tuple[csr_array, int]:
        """One seed's counts and its total, from the one file that holds them."""
        file, row = divmod(seed, self.seeds_per_file)
        pairs, totals = self._read(output, self.ranges()[file])
        return pairs[[row]], int(totals[row])

    def _read(self, output: str, seeds: range) -> tuple[csr_array, np.ndarray]:
        arrays = np.load(io.BytesIO(files.read(self._file(output, seeds))))
        parts = (arrays["counts"], arrays["items"], arrays["splits"])
        return csr_array(parts, shape=(len(seeds), self.items)), arrays["totals"]

    def _file(self, output: str, seeds: range) -> str:
        return files.join(self.folder(output), f"seeds-{seeds.start:09}.npz")
