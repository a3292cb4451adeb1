"""How high a method ranks each seed's relevant items among all candidates."""

from collections.abc import Callable, Iterator, Sequence
from functools import partial

import numpy as np

from trainer.ops.intervals import Bootstrap, Estimate
from trainer.records.labels import Labels
from trainer.similar.fitting import CandidateSample, fit_weights
from trainer.similar.model import ItemData, PropensityModel, blocks, without_seeds
from trainer.similar.signals import CandidateValue

FOLDS = 5
DEPTHS = (25, 50, 100)
METRICS = (*(f"Recall@{depth}" for depth in DEPTHS), "Mean rank")

ScoreFunction = Callable[[np.ndarray], np.ndarray]
"""From seeds to their scores [seeds, candidates]."""


def by_seed(scorer: ScoreFunction, seeds: np.ndarray, labels: Labels) -> np.ndarray:
    """[seeds, METRICS]. Tied items take their mean rank."""
    rows = []
    for block in blocks(seeds, labels.candidates):
        scores = without_seeds(scorer(block), block, labels.candidates)
        for row, relevant in zip(scores, labels.relevance[block].toarray() > 0, strict=True):
            bars = row[relevant, None]
            ranks = ((row > bars).sum(1) + (row >= bars).sum(1) + 1) / 2
            rows.append([*((ranks <= depth).mean() for depth in DEPTHS), ranks.mean()])
    return np.array(rows)


def folds(labels: Labels, seed: int) -> Iterator[np.ndarray]:
    """For each fold, a mask of the labelled seeds that it holds out."""
    fold = np.random.default_rng(seed).permutation(len(labels.seeds)) % FOLDS
    return (fold == number for number in range(FOLDS))


def cross_validated(
    model: PropensityModel,
    samples: Sequence[CandidateSample],
    labels: Labels,
    preset: str,
    seed: int,
) -> np.ndarray:
    """`by_seed` for every labelled seed, under weights that were fitted to other seeds."""
    results = np.empty((len(labels.seeds), len(METRICS)))
    for held_out in folds(labels, seed):
        seeds = labels.seeds[held_out]
        hidden = set(seeds.tolist())
        fit = fit_weights([sample for sample in samples if sample.seed not in hidden], preset)
        results[held_out] = by_seed(partial(model.scores, weights=fit.weights), seeds, labels)
    return results


def baselines(data: ItemData) -> dict[str, ScoreFunction]:
    """The methods that need no labels and no tuning."""
    return {
        "Item-kNN": data.cosine().of,
        "Co-occurrence": data.cooccurrence().of,
        "Popularity": CandidateValue(data.candidates, data.counts.totals).of,
    }


def estimates(results: np.ndarray, seed: int) -> dict[str, Estimate]:
    """Each metric's mean over the seeds, with its interval."""
    seeds = Bootstrap(np.arange(len(results)), seed)
    return {name: seeds.mean(values) for name, values in zip(METRICS, results.T, strict=True)}
