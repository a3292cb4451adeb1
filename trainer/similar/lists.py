"""Every item's best candidates, as the export bakes them in."""

import numpy as np

from trainer.ops.threads import blas_threads
from trainer.ops.top import best_of_rows
from trainer.similar.model import PropensityModel, blocks
from trainer.similar.record import Similarity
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
