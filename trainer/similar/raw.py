"""What plain co-occurrence would recommend, to set beside the debiased list."""

from dataclasses import dataclass

import numpy as np
import pyarrow.compute as pc

from configs.config import Config
from transforms.cooccurrence.stored import StoredCounts
from transforms.dataset import Dataset


@dataclass(frozen=True)
class CooccurringItem:
    item: str
    title: str | None
    sessions: int
    """How many sessions hold both this item and the seed."""


def cooccurring(config: Config, item: str, k: int) -> list[CooccurringItem]:
    """The k recommendable items that share most sessions with `item`; none for an unknown id."""
    dataset = Dataset.open(config.output)
    stored = StoredCounts.required(config, dataset, allow_older=True)
    catalogue = dataset.catalogue()
    seed = pc.index(catalogue.ids, item).as_py()
    if not 0 <= seed < stored.items:
        return []
    row = stored.row(config.output, seed)
    order = np.argsort(-row.data, kind="stable")
    top = order[catalogue.active[row.indices[order]]][:k]
    return [
        CooccurringItem(catalogue.ids[other].as_py(), catalogue.titles[other].as_py(), n)
        for other, n in zip(row.indices[top].tolist(), row.data[top].tolist(), strict=True)
    ]
