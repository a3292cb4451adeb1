"""The candidates that a seed's relevant items have to beat, with their signals."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from trainer.ops.top import best_of_rows
from trainer.similar.labels.reading import Labels
from trainer.similar.model import Model, blocks
from trainer.similar.signals import Gap, Own

UNIFORM_NEGATIVES = 500
HARD_NEGATIVES = 30


@dataclass(frozen=True)
class Contest:
    """One seed's judged and sampled candidates."""

    seed: int
    naive: np.ndarray  # [candidates]
    signals: np.ndarray  # [candidates, signals]
    verdicts: np.ndarray  # 1 for relevant, -1 for irrelevant, 0 for not judged
    stands_for: np.ndarray  # How many of the catalogue's items each one represents.


def contests(model: Model, labels: Labels, seed: int) -> list[Contest]:
    """Leaves out candidates that the model cannot rank, and seeds with no relevant one left."""
    rng = np.random.default_rng(seed)
    groups = blocks(labels.seeds, model.evidence.candidates)
    every = (contest for seeds in groups for contest in _contests(model, labels, seeds, rng))
    return [contest for contest in every if (contest.verdicts > 0).any()]


def _contests(
    model: Model, labels: Labels, seeds: np.ndarray, rng: np.random.Generator
) -> Iterator[Contest]:
    naive = model.naive(seeds)
    signals = [signal.of(seeds) for signal in model.signals.values()]
    verdicts = labels.verdicts[seeds].toarray()
    certain = verdicts != 0
    if model.backs_off:
        # In a large catalogue, uniform draws miss the few rivals that decide the top of a list.
        for signal, values in zip(model.signals.values(), signals, strict=True):
            if not isinstance(signal, Own | Gap):
                np.put_along_axis(certain, best_of_rows(values, HARD_NEGATIVES), True, axis=1)
    for row, seed in enumerate(seeds):
        ranked = np.isfinite(naive[row])
        sure, rest = np.flatnonzero(ranked & certain[row]), np.flatnonzero(ranked & ~certain[row])
        drawn = rng.choice(rest, min(UNIFORM_NEGATIVES, len(rest)), replace=False)
        columns = np.concatenate([sure, drawn])
        yield Contest(
            seed=int(seed),
            naive=naive[row, columns],
            signals=np.stack([values[row, columns] for values in signals], axis=1),
            verdicts=verdicts[row, columns],
            stands_for=np.repeat([1, len(rest) / max(len(drawn), 1)], [len(sure), len(drawn)]),
        )
