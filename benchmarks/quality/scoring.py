"""From a method's scores, or an export's answers, to the figures of a split."""

from collections.abc import Callable
from itertools import chain
from pathlib import Path

import numpy as np
import pandas as pd
from scipy import sparse

Figures = dict[str, float]
DEPTH = 100
BLOCK = 500


def figures(ranks: np.ndarray) -> Figures:
    return {
        "Recall@10": np.mean(ranks <= 10),
        "Recall@100": np.mean(ranks <= 100),
        "NDCG@10": np.mean((ranks <= 10) / np.log2(ranks + 1)),
    }


def highest(tried: list[Figures]) -> Figures:
    """Each figure's best, whichever setting gave it."""
    return pd.DataFrame(tried).max().to_dict()


def served_ranks(serving: Path, queries: pd.DataFrame) -> np.ndarray:
    """Each target's place in the newest version's top 100, or 101."""
    from transforms.served import Served

    model = Served(str(max(serving.glob("[0-9]*"), key=lambda version: int(version.name))))
    ranks = []
    for start in range(0, len(queries), 100):
        some = queries[start : start + 100]
        request = {"user_id": list(some.user), "history": list(some.past), "k": [DEPTH] * len(some)}
        found = model.call("recommend_filtered", request)["item_ids"]
        hit = found == np.array([item.encode() for item in some["item"]], object)[:, None]
        ranks.append(np.where(hit.any(1), hit.argmax(1), DEPTH) + 1)
    return np.concatenate(ranks)


class Scorer:
    """Scores methods that rank `items`. A target outside them is a miss, and so is a tie."""

    def __init__(self, queries: pd.DataFrame, items: pd.Index, repeats: bool) -> None:
        self.items, self._target = items, items.get_indexer(queries["item"])
        lengths = queries.past.map(len).to_numpy()
        row = np.repeat(np.arange(len(queries)), lengths)
        column = items.get_indexer(list(chain.from_iterable(queries.past)))
        age = np.cumsum(lengths)[row] - 1 - np.arange(len(row))
        self._cells, self._age = (row[column >= 0], column[column >= 0]), age[column >= 0]
        self._seen = None if repeats else self.pasts(1.0)

    def pasts(self, decay: float) -> sparse.csr_array:
        """[queries, items], in which an event weighs `decay` of the one after it."""
        weights = decay**self._age
        weights = (weights * (weights > 1e-9)).astype(np.float32)  # Denormal numbers are slow.
        return sparse.csr_array((weights, self._cells), (len(self._target), len(self.items)))

    def __call__(self, scores_of: Callable[[slice], np.ndarray]) -> Figures:
        """`scores_of` gives [some queries, items], or [items] where all are given the same."""
        ranks = []
        for start in range(0, len(self._target), BLOCK):
            rows = slice(start, start + BLOCK)
            target = self._target[rows]
            scores = np.array(np.broadcast_to(scores_of(rows), (len(target), len(self.items))))
            if self._seen is not None:
                scores[self._seen[rows].nonzero()] = -np.inf
            bars = scores[np.arange(len(target)), target][:, None]
            ranks.append(np.where(target >= 0, np.count_nonzero(scores >= bars, axis=1), np.inf))
        return figures(np.concatenate(ranks))
