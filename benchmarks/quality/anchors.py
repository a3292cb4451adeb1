"""Popularity, item-kNN and EASE. Each takes its best setting on the queries, which flatters it."""

from collections import defaultdict
from collections.abc import Iterator

import numpy as np
import pandas as pd
from scipy import linalg, sparse

from benchmarks.quality.logs import DAY, Cut

MOST_ITEMS = 15_000  # The two linear models are dense matrices.
HALF_LIVES = (3, 7, 30, 180, 720)  # days
DECAYS = (1.0, 0.98, 0.9, 0.7)  # of an event's weight, for each event after it
TREND_POWERS = (0.0, 0.5, 1.0)
PENALTIES = (200, 1000, 5000)


def best_recalls(cut: Cut) -> dict[str, np.ndarray]:
    """Each family's best Recall@10 and best Recall@100 on the warm queries."""
    events, queries = cut.log.events, cut.queries[cut.queries.warm]
    items = events["item"].value_counts().index[:MOST_ITEMS]
    target = items.get_indexer(queries["item"])
    past = queries.past.reset_index(drop=True).explode()
    age, column = past.groupby(level=0).cumcount(ascending=False), items.get_indexer(past)
    cells, age = (past.index[column >= 0], column[column >= 0]), age.to_numpy()[column >= 0]
    shape = (len(queries), len(items))

    def recalls(scores: np.ndarray) -> np.ndarray:
        scores = np.array(np.broadcast_to(scores, shape))
        scores[cells] = -np.inf
        rank = np.count_nonzero(scores >= scores[np.arange(len(target)), target][:, None], axis=1)
        return np.array([np.mean((rank <= k) & (target >= 0)) for k in (10, 100)])

    days_old = (events.time.max() - events.time) / DAY
    overall, *decayed = (
        np.exp2(-days_old / life).groupby(events["item"]).sum()[items].to_numpy(np.float32)
        for life in (np.inf, *HALF_LIVES)
    )
    recent = max(decayed, key=lambda counts: recalls(counts)[1])
    trend = (recent / recent.mean() + 0.05) / (overall / overall.mean() + 0.05)
    found = defaultdict(
        list, {"Popularity": [recalls(overall)], "Recent popularity": [recalls(recent)]}
    )
    for name, weights in _linear_models(events, items):
        np.fill_diagonal(weights, 0)
        for decay in DECAYS:
            counted = (decay**age * (decay**age > 1e-9)).astype(np.float32)
            scores = sparse.csr_array((counted, cells), shape).toarray() @ weights + 1e-9 * recent
            found[name] += [recalls(scores * trend**power) for power in TREND_POWERS]
    return {name: np.max(tried, axis=0) for name, tried in found.items()}


def _linear_models(events: pd.DataFrame, items: pd.Index) -> Iterator[tuple[str, np.ndarray]]:
    user, item = pd.factorize(events.user)[0], items.get_indexer(events["item"])
    had = np.zeros((user.max() + 1, len(items)), np.float32)
    had[user[item >= 0], item[item >= 0]] = 1
    together = had.T @ had
    scale = (np.diag(together) + 10) ** -0.5
    yield "Item-kNN × trend", together * scale * scale[:, None]
    for penalty in PENALTIES:
        precision = linalg.inv(together + np.diag(np.full(len(items), penalty, np.float32)))
        yield "EASE × trend", precision / -np.diag(precision)
