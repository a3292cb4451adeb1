"""What a model has to beat. The baselines learn from the same events as the model."""

from concurrent.futures import ThreadPoolExecutor
from itertools import repeat

import numpy as np

from trainer.evaluation.baselines import freshness, own_items
from trainer.evaluation.baselines.log import TrainingLog, Validation
from trainer.evaluation.baselines.neighbours import neighbour_scores, successor_scores
from trainer.inputs.queries import Queries, held_out
from trainer.ranking.exact import NOTHING, Lister, distinct
from transforms.dataset import Dataset

VALIDATION_QUERIES = 500


def baseline_lists(
    dataset: Dataset,
    log: TrainingLog,
    queries: Queries,
    active: np.ndarray,
    exclude_seen: bool,
    k: int,
) -> tuple[dict[str, np.ndarray], float | None]:
    """Each baseline's [Q, k] lists, and recent popularity's half-life in days, if it has one.

    A baseline that has settings takes those that did best on the last events of `log`, over as
    long a time as `queries` cover.
    """
    end = int(queries.time.max())
    before = log.without_last(end - log.until)
    queries, rows = distinct(queries)
    lister = Lister(queries, exclude_seen, k)

    popularity, boost, half_life = {"Popularity": log.counts}, active.astype(float), None
    if dataset.timed:
        half_life = log.best_half_life(before, exclude_seen, k)
        recent = popularity["Recent popularity"] = log.recent_counts(half_life)
        boost *= np.sqrt(_smoothed(recent) / _smoothed(log.counts))
    items = np.flatnonzero(active)
    orders = {
        name: items[np.argsort(-own[items], kind="stable")] for name, own in popularity.items()
    }
    popular = list(orders.values())[-1]  # It fills any list that a rule leaves short.

    with ThreadPoolExecutor(1) as pool:  # SciPy's products release the interpreter's lock.
        neighbours = pool.submit(lambda: lister(neighbour_scores(log, queries, boost), popular))
        lists = {name: lister(repeat(NOTHING), order) for name, order in orders.items()}
        later = {}
        if dataset.timed:
            later["What follows"] = lister(successor_scores(log, queries, boost), popular)
        catalogue = dataset.catalogue()
        has_ages = dataset.timed and np.isfinite(catalogue.released_at).any()
        if has_ages or not exclude_seen:
            span = before.until, log.until
            asked = held_out(dataset, *span, exclude_seen, VALIDATION_QUERIES, 0, log.pasts())
            validation = Validation(before, asked, exclude_seen, k, popular)
            if not exclude_seen:
                scored = own_items.tuned_scores(validation, log, queries, active, half_life)
                later["Own items"] = lister(scored, popular)
            if has_ages:
                scored = freshness.tuned_scores(validation, log, queries, catalogue, active, end)
                later["Freshness"] = lister(scored, popular)
        lists |= {"Item-kNN": neighbours.result()} | later
    return {name: own[rows] for name, own in lists.items()}, half_life


def _smoothed(counts: np.ndarray) -> np.ndarray:
    return counts / (counts.mean() or 1) + 0.05
