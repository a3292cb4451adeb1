"""The freshness baseline: what is clicked now, and what is new, in the user's own sections."""

from collections.abc import Iterator
from functools import partial

import numpy as np
import pyarrow as pa
import scipy.sparse as sp

from trainer.evaluation.baselines.log import DAY, TrainingLog, Validation
from trainer.evaluation.baselines.neighbours import profiles
from trainer.inputs.queries import Queries
from trainer.ops.top import best
from trainer.ranking.exact import Scored
from transforms.arrays import whole
from transforms.columns import Catalogue

CANDIDATES = 1000
HISTORY, DECAY = 30, 0.9
MOST_SECTIONS = 5  # columns to try as the section
BLOCK = 256
HOUR = 1 / 24
PRIORS = (0.3, 0, 0.1, 1, 3, 10)
OPTIONS = {
    "youth": (HOUR, 6 * HOUR, 1, 7, 30),
    "boost": (1, 0.5, 2, 4),
    "clicks": (HOUR, HOUR / 4, 4 * HOUR, 1, 7, 30),
}


def tuned_scores(
    validation: Validation,
    log: TrainingLog,
    queries: Queries,
    catalogue: Catalogue,
    active: np.ndarray,
    end: int,
) -> Iterator[Scored]:
    """`end` is the time of the last query. What comes out after it cannot be asked for."""
    released = catalogue.released_at
    then = partial(
        fresh_scores, validation.log, validation.queries, released, active & ~(released > log.until)
    )
    chosen = validation.best(then, {"prior": PRIORS, "sections": _sections(catalogue)} | OPTIONS)
    return fresh_scores(log, queries, released, active & ~(released > end), **chosen)


def fresh_scores(
    log: TrainingLog,
    queries: Queries,
    released: np.ndarray,
    active: np.ndarray,
    sections: sp.csr_array,
    clicks: float,
    youth: float,
    prior: float,
    boost: float,
) -> Iterator[Scored]:
    """score = log(share of clicks + `prior` × share of newness) + `boost` × log(1 + reads).

    A click's weight halves every `clicks` days, and an item's newness every `youth` days. A user's
    reads are their latest events in the item's section; `sections` is [items, sections].
    """
    counts = log.recent_counts(clicks)
    age = np.maximum(log.until - np.nan_to_num(released, nan=-np.inf), 0) / (youth * DAY)
    appeal = _shares(active * counts) + prior * _shares(active * np.exp2(-np.minimum(age, 100)))
    items = best(appeal, CANDIDATES)
    items = items[appeal[items] > 0]
    base, members = np.log(appeal[items]).astype(np.float32), sections[items].T.tocsr()
    reads = profiles(queries, len(active), HISTORY, DECAY) @ sections
    for start in range(0, len(queries), BLOCK):
        for scores in base + boost * np.log1p((reads[start : start + BLOCK] @ members).toarray()):
            yield items, scores


def _shares(weights: np.ndarray) -> np.ndarray:
    return weights / max(weights.sum(), 1)


def _sections(catalogue: Catalogue) -> list[sp.csr_array]:
    """One matrix for each column of labels, or of lists of labels. The first of them is empty."""
    items = len(catalogue.active)
    found = [sp.csr_array((items, 1), dtype=np.float32)]
    for column in map(whole, catalogue.attributes.columns):
        if pa.types.is_floating(column.type) or len(found) > MOST_SECTIONS:
            continue
        is_list = pa.types.is_nested(column.type)
        owners = column.value_parent_indices().to_numpy() if is_list else np.arange(items)
        labels = (column.flatten() if is_list else column).dictionary_encode()
        codes = labels.indices.fill_null(-1).to_numpy()
        cells = owners[codes >= 0], codes[codes >= 0]
        ones = np.ones(len(cells[0]), np.float32)
        found.append(sp.csr_array((ones, cells), (items, len(labels.dictionary) + 1)))
    return found
