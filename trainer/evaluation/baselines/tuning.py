"""Chooses a baseline's settings on the events just before the held-out ones."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any

import numpy as np

from trainer.evaluation.baselines.log import TrainingLog
from trainer.evaluation.lists import Lister, Scored, distinct, ranks_in
from trainer.evaluation.queries import Queries


class Rehearsal:
    """An earlier state of the log, and a sample of the queries that followed it."""

    def __init__(
        self, log: TrainingLog, queries: Queries, exclude_seen: bool, k: int, popular: np.ndarray
    ) -> None:
        self.log, self._targets, self._popular, self.k = log, queries.item, popular, k
        self.queries, self._rows = distinct(queries)
        self._lister = Lister(self.queries, exclude_seen, k)

    def best(
        self, scores: Callable[..., Iterable[Scored]], options: Mapping[str, Sequence[Any]]
    ) -> dict[str, Any]:
        """The arguments of `scores` with the highest NDCG, chosen one after another.

        Each starts at its first option, which also wins a tie.
        """
        chosen = {name: values[0] for name, values in options.items()}
        highest = self._gain(scores(**chosen))
        for name, values in options.items():
            for value in values[1:]:
                if (gain := self._gain(scores(**chosen | {name: value}))) > highest:
                    chosen[name], highest = value, gain
        return chosen

    def _gain(self, scored: Iterable[Scored]) -> float:
        ranks = ranks_in(self._lister(scored, self._popular)[self._rows], self._targets)
        return float(np.sum((ranks <= self.k) / np.log2(ranks + 1)))
