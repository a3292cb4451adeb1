"""What a model has to beat. The baselines learn from the same events as the model."""

from itertools import repeat

import numpy as np

from trainer.evaluation.lists import NOTHING, top_lists
from trainer.evaluation.neighbours import neighbour_scores
from trainer.evaluation.popularity import Past
from trainer.evaluation.queries import Queries


def baseline_lists(
    past: Past,
    queries: Queries,
    active: np.ndarray,
    exclude_seen: bool,
    half_life: float | None,
    k: int,
) -> dict[str, np.ndarray]:
    """Each baseline's [Q, k] lists. `half_life` is in days, and None where the log has no times."""
    items = np.flatnonzero(active)
    popularity = {"Popularity": past.counts}
    boost = active.astype(float)
    if half_life is not None:
        recent = popularity["Recent popularity"] = past.recent_counts(half_life)
        boost *= np.sqrt(_smoothed(recent) / _smoothed(past.counts))

    lists = {}
    for name, counts in popularity.items():
        order = items[np.argsort(-counts[items], kind="stable")]
        lists[name] = top_lists(repeat(NOTHING, len(queries)), order, queries, exclude_seen, k)
    # Where neighbours run out, the last kind of popularity fills the list.
    scored = neighbour_scores(past, queries, boost)
    return lists | {"Item-kNN": top_lists(scored, order, queries, exclude_seen, k)}


def _smoothed(counts: np.ndarray) -> np.ndarray:
    return counts / (counts.mean() or 1) + 0.05
