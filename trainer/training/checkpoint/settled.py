"""What training needs of the log's older days, so that an update reads only the recent ones."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from transforms.dataset import Dataset
from transforms.pasts import Pasts
from transforms.storage.arrays import Arrays, prefixed, within


@dataclass(frozen=True)
class Settled:
    """The counts and the users' pasts, up to the start of a day."""

    until: int
    events: str  # a fingerprint of the earlier days. If one of them changes, all are read again.
    counts: Arrays
    pasts: Arrays

    def packed(self) -> Arrays:
        own = {"until": np.array(self.until), "events": np.array(self.events)}
        return own | prefixed("counts/", self.counts) | prefixed("pasts/", self.pasts)

    @classmethod
    def unpacked(cls, arrays: Arrays) -> Self:
        parts = within(arrays, "counts/"), within(arrays, "pasts/")
        return cls(int(arrays["until"]), str(arrays["events"]), *parts)


def all_pasts(settled: Settled | None, dataset: Dataset) -> Pasts:
    """Every user's past. Only the days after the settled ones are read."""
    if settled is None:
        return dataset.user_pasts()
    return dataset.user_pasts(since=settled.until).after(settled.pasts, settled.until)
