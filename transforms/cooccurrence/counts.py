"""n(s, c), the number of sessions that hold both a seed s and a candidate c."""

from dataclasses import dataclass

import numpy as np
from scipy.sparse import csr_array

PAIRS_AT_ONCE = 10_000_000


@dataclass(frozen=True)
class Counts:
    pairs: csr_array
    """n(s, c), a row for each seed. The diagonal is empty."""
    totals: np.ndarray
    """n(c) for every item."""


def count_pairs(sessions: csr_array, seeds: range, neighbours: int) -> Counts:
    """The exact counts of each seed's strongest pairs, `neighbours` of them at most."""
    sessions = sessions.astype(np.int32)
    totals = np.bincount(sessions.indices, minlength=sessions.shape[1]).astype(np.int32)
    rarity = np.maximum(totals, 1).astype(np.float32) ** -0.5
    by_seed = sessions[:, seeds.start : seeds.stop].T.tocsr()
    items, counts = [np.zeros(0, np.int32)], [np.zeros(0, np.int32)]
    step = max(1, PAIRS_AT_ONCE // len(totals))
    for start in range(0, len(seeds), step):
        block = by_seed[start : start + step] @ sessions
        for row, seed in enumerate(seeds[start : start + step]):
            span = slice(*block.indptr[row : row + 2])
            others = block.indices[span] != seed
            met, together = block.indices[span][others], block.data[span][others]
            kept = _strongest(together, rarity[met], neighbours)
            items.append(met[kept])
            counts.append(together[kept])
    splits = np.cumsum([len(row) for row in items], dtype=np.int32)
    parts = (np.concatenate(counts), np.concatenate(items), splits)
    return Counts(csr_array(parts, shape=(len(seeds), len(totals))).sorted_indices(), totals)


def _strongest(counts: np.ndarray, rarity: np.ndarray, neighbours: int) -> np.ndarray:
    """Half of the places go by count and the rest by cosine: count alone would keep only the
    popular items, which are the bias that the model has to remove."""
    if len(counts) <= neighbours:
        return np.arange(len(counts))
    by_count = -counts.astype(np.float32)
    by_cosine = by_count * rarity
    # Of equal counts the rarer item wins, as it does by cosine.
    by_cosine[np.argpartition(by_count - rarity / 2, neighbours // 2)[: neighbours // 2]] = -np.inf
    return np.argpartition(by_cosine, neighbours)[:neighbours]
