"""The candidates of held-out queries, as a served model would gather them."""

import numpy as np

from trainer.evaluation.queries import Queries
from trainer.ops.top import best
from trainer.rescoring.joins import is_first
from transforms.arrays import windows

SCORES_AT_ONCE = 1 << 24


def pool_size(items: int) -> int:
    """How many candidates the towers find. Each one costs a large index time."""
    return 400 if items <= 200_000 else 200


def seen_pairs(queries: Queries) -> tuple[np.ndarray, np.ndarray]:
    """The query and the item of each past event."""
    splits, at = windows(queries.past_starts, queries.past_ends)
    return np.repeat(np.arange(len(queries)), np.diff(splits)), queries.past_items[at]


def candidates(
    query_vectors: np.ndarray,
    item_vectors: np.ndarray,
    active: np.ndarray,
    seen: tuple[np.ndarray, np.ndarray] | None,
    pool: int,
    beyond: int,
    joiners: np.ndarray,
) -> np.ndarray:
    """[B, ?] identities: the towers' best `pool`, the joiners, and the towers' next `beyond`.

    -1 stands where an item is inactive or seen, or has come before.
    """
    scores = query_vectors @ item_vectors.T
    scores[:, np.flatnonzero(~active)] = -np.inf
    if seen is not None:
        scores[seen] = -np.inf
    top = np.stack([best(row, pool + beyond) for row in scores])
    found = np.concatenate([top[:, :pool], joiners, top[:, pool:]], 1).astype(np.int32)
    allowed = np.take_along_axis(scores, found, 1) > -np.inf
    return np.where(allowed & is_first(found).numpy(), found, -1)
