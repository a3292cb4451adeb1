"""The own-items baseline: what this user has had most often and most lately."""

from collections.abc import Iterator
from functools import partial

import numpy as np

from trainer.evaluation.baselines.log import TrainingLog, Validation
from trainer.inputs.queries import Queries
from trainer.ops.top import best
from trainer.ranking.exact import Scored, seen_items

OPTIONS = {"decay": (0.997, 1.0, 0.99, 0.95, 0.7), "prior": (0.1, 0.01, 0.3)}


def tuned_scores(
    validation: Validation,
    log: TrainingLog,
    queries: Queries,
    active: np.ndarray,
    half_life: float | None,
) -> Iterator[Scored]:
    def scores_in(log: TrainingLog, queries: Queries) -> partial[Iterator[Scored]]:
        counts = log.counts if half_life is None else log.recent_counts(half_life)
        return partial(own_scores, queries, seen_items(queries), counts, active, validation.k)

    chosen = validation.best(scores_in(validation.log, validation.queries), OPTIONS)
    return scores_in(log, queries)(**chosen)


def own_scores(
    queries: Queries,
    seen: list[np.ndarray],
    counts: np.ndarray,
    active: np.ndarray,
    k: int,
    decay: float,
    prior: float,
) -> Iterator[Scored]:
    """score = the user's events with the item + `prior` × log(1 + everybody's `counts`).

    An event weighs `decay` of the one after it. Of other items, only the k most popular can place.
    """
    popularity = prior * np.log1p(counts)
    popular = best(np.where(active, popularity, -1), k)
    longest = (queries.past_ends - queries.past_starts).max(initial=0)
    weights = np.maximum(decay ** np.arange(longest)[::-1], 1e-30)
    own = np.zeros(len(counts))
    for start, end, had in zip(queries.past_starts, queries.past_ends, seen, strict=True):
        np.add.at(own, queries.past_items[start:end], weights[longest - (end - start) :])
        items = np.concatenate([had, popular[own[popular] == 0]])
        items = items[active[items]]
        scores = own[items] + popularity[items]
        own[had] = 0
        yield items, scores
