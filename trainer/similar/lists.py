"""Every item's best candidates, as the export bakes them in, and by plain co-occurrence."""

from dataclasses import dataclass

import numpy as np
import pyarrow.compute as pc

from configs.config import Config
from trainer.ops.threads import blas_threads
from trainer.ops.top import best_of_rows
from trainer.records.similarity import Similarity
from trainer.similar.model import PropensityModel, blocks
from transforms.cooccurrence.stored import StoredCounts
from transforms.dataset import Dataset
from transforms.storage import files
from transforms.storage.arrays import read_arrays, write_arrays

PADDING_SCORE = np.finfo(np.float32).min


def rank(model: PropensityModel, weights: np.ndarray, k: int) -> tuple[np.ndarray, np.ndarray]:
    """Scores every candidate for every item. Returns what `load` does."""
    candidates, count = model.data.candidates, len(model.data.counts.totals)
    items = np.full((count, k), -1, np.int32)
    scores = np.full((count, k), PADDING_SCORE, np.float32)

    def fill(seeds: np.ndarray) -> None:
        every = model.scores(seeds, weights)
        columns = best_of_rows(every, k)
        top = np.take_along_axis(every, columns, axis=1)
        items[seeds, : top.shape[1]] = np.where(np.isfinite(top), candidates[columns], -1)
        scores[seeds, : top.shape[1]] = np.maximum(top, PADDING_SCORE)

    with blas_threads() as (pool, _):
        list(pool.map(fill, blocks(np.arange(count), candidates)))
    return items, scores


def save(output: str, items: np.ndarray, scores: np.ndarray, record: Similarity) -> None:
    files.remove(Similarity.path(output))  # No record may describe other lists than its own.
    write_arrays(_path(output), {"items": items, "scores": scores})
    record.write(Similarity.path(output))


def load(output: str) -> tuple[np.ndarray, np.ndarray]:
    """Items int32 [N, k], best first and padded with -1, and their scores float32 [N, k]."""
    arrays = read_arrays(_path(output), delete="its folder")
    return arrays["items"], arrays["scores"]


def _path(output: str) -> str:
    return files.join(output, "similar", "lists.npz")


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
