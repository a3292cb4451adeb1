"""ALS from `implicit`, the fast and common alternative. It too is tuned on the queries."""

import time
from itertools import product

import numpy as np
import pandas as pd
from implicit.cpu.als import AlternatingLeastSquares
from scipy import sparse
from threadpoolctl import threadpool_limits

from benchmarks.quality.scoring import Figures, Scorer
from benchmarks.quality.splits import Split

FACTORS, ITERATIONS = 64, 15
CONFIDENCES = (5, 1, 25)
PENALTIES = (30, 1, 300)


def als(split: Split, tuned: bool) -> Figures:
    """The figures of the setting with the best Recall@10, and the seconds of that one fit.

    A query's vector is solved from its whole past, so ALS sees the same history as towerline.
    """
    events = split.log.events
    score = Scorer(split.counted(), pd.Index(split.log.items["item"]), split.repeats)
    user, item = pd.factorize(events.user)[0], score.items.get_indexer(events["item"])
    cells, shape = (user[item >= 0], item[item >= 0]), (user.max() + 1, len(score.items))
    counts = sparse.csr_matrix((np.ones(len(cells[0]), np.float32), cells), shape)
    pasts = sparse.csr_matrix(score.pasts(1.0))
    tried = []
    for confidence, penalty in list(product(CONFIDENCES, PENALTIES))[: None if tuned else 1]:
        with threadpool_limits(1, "blas"):  # As implicit asks: it has threads of its own.
            model = AlternatingLeastSquares(FACTORS, penalty, iterations=ITERATIONS, random_state=0)
            start = time.perf_counter()
            model.fit(_confident(counts, confidence), show_progress=False)
            seconds = time.perf_counter() - start
            users = model.recalculate_user(np.arange(pasts.shape[0]), _confident(pasts, confidence))
        found = score(lambda rows, users=users, items=model.item_factors: users[rows] @ items.T)
        tried.append(found | {"Seconds": seconds})
    return max(tried, key=lambda found: found["Recall@10"])


def _confident(counts: sparse.csr_matrix, confidence: float) -> sparse.csr_matrix:
    """The logarithmic confidence of Hu, Koren and Volinsky (2008)."""
    weighted = counts.copy()
    weighted.data = 1 + confidence * np.log1p(counts.data)
    return weighted
