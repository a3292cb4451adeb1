"""Item-to-item quality beside the baselines: python -m benchmarks.similar.quality --data FOLDER

Five folds by seed. For each fold and metric, a baseline uses the setting that did best on the other
folds' seeds. FOLDER holds `ml-latest-small` and `more-like-this`.
"""

import argparse
import tempfile
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from itertools import product
from pathlib import Path

import numpy as np
from scipy.sparse import csr_matrix
from sklearn.linear_model import LogisticRegression
from sklearn.preprocessing import StandardScaler

from benchmarks.similar.baselines import LOG_ONLY, Baseline
from benchmarks.similar.consistency import count_pairs
from benchmarks.similar.films import write_films
from benchmarks.timing import table
from configs.config import Config
from configs.loading import load
from pipeline.jobs.cooccurrence import count
from pipeline.preprocess.stage import preprocess
from trainer.records.labels import Labels, match, read_judgements
from trainer.similar.fitting import CandidateSample, sample_candidates
from trainer.similar.metrics import METRICS, by_seed, cross_validated, estimates, folds
from trainer.similar.model import ItemData, PropensityModel
from trainer.similar.stage import gather
from trainer.training.stage import train
from transforms.cooccurrence.sessions import SameSession
from transforms.dataset import Dataset

HIGHER_IS_BETTER = np.array([1, 1, 1, -1])
SEED = 0


def tuned(baseline: Baseline, sessions: csr_matrix, labels: Labels) -> np.ndarray:
    settings = np.array(
        [
            by_seed(lambda seeds, m=matrix: m[seeds].astype(float), labels.seeds, labels)
            for matrix in baseline(sessions)
        ]
    )
    results = np.empty(settings.shape[1:])
    for held_out in folds(labels, SEED):
        results[held_out] = _pick(settings[:, ~held_out], settings[:, held_out])
    return results


def _pick(validation: np.ndarray, test: np.ndarray) -> np.ndarray:
    """From [settings, seeds, metrics] to [seeds, metrics], under each metric's best setting."""
    chosen = (validation.mean(1) * HIGHER_IS_BETTER).argmax(0)
    return np.take_along_axis(test, chosen[None, None], axis=0)[0]


def supervised(model: PropensityModel, labels: Labels) -> np.ndarray:
    """Logistic regression from the same signals, and the co-occurrence estimate, to the label."""
    sampled, masks = sample_candidates(model, labels, SEED), list(folds(labels, SEED))
    results = np.empty((len(labels.seeds), len(METRICS)))

    def settings(fitted: np.ndarray, scored: np.ndarray) -> np.ndarray:
        known = [sample for sample in sampled if sample.seed in labels.seeds[fitted]]
        scorers = (partial(_linear, model, weights) for weights in _regressions(known))
        return np.array([by_seed(scorer, labels.seeds[scored], labels) for scorer in scorers])

    for test, validation in zip(masks, np.roll(masks, 1, axis=0), strict=True):
        results[test] = _pick(settings(~test & ~validation, validation), settings(~test, test))
    return results


def _linear(model: PropensityModel, weights: np.ndarray, seeds: np.ndarray) -> np.ndarray:
    """Unlike the model's own score, this has a free weight on the co-occurrence estimate."""
    return model.scores(seeds, weights[1:]) + (weights[0] - 1) * model.log_count.of(seeds)


def _regressions(sampled: Sequence[CandidateSample]) -> Iterator[np.ndarray]:
    scaler = StandardScaler()
    inputs = scaler.fit_transform(np.vstack([np.c_[c.naive, c.signals] for c in sampled]))
    relevant = np.concatenate([sample.relevance > 0 for sample in sampled])
    stands_for = np.concatenate([sample.stands_for for sample in sampled])
    for strength, balance in product((0.01, 1), (None, "balanced")):
        regression = LogisticRegression(C=strength, class_weight=balance, solver="newton-cholesky")
        yield regression.fit(inputs, relevant, stands_for).coef_[0] / scaler.scale_


def fitted(
    data: ItemData, labels: Labels, preset: str = "default", seeds: int | None = None
) -> np.ndarray:
    """Scores all labelled seeds, but learns from `seeds` of them at most."""
    model = PropensityModel.of(data, preset)
    sampled = sample_candidates(model, labels, SEED)
    known = [sampled[n] for n in np.random.default_rng(SEED).permutation(len(sampled))[:seeds]]
    return cross_validated(model, known, labels, preset, SEED)


def compare(config: Config, baselines: Iterable[str]) -> tuple[dict[str, np.ndarray], np.ndarray]:
    """Each method's metrics by seed, and the seeds' ids."""
    dataset = Dataset.open(config.output)
    catalogue, events = dataset.catalogue(), dataset.interactions()
    data = gather(config, dataset, catalogue)
    labels = match(read_judgements(config.similar.labels), catalogue.ids, data.candidates)
    items = len(catalogue.ids)
    rule = SameSession(items, width=300, most_items=items, seed=SEED)
    sessions = csr_matrix(rule.counter(events.session, events.item).sessions, dtype=np.float32)
    results = {name: tuned(LOG_ONLY[name], sessions, labels) for name in baselines}
    results["Supervised, same signals"] = supervised(PropensityModel.of(data, "default"), labels)
    results["towerline, preset: paper"] = fitted(data, labels, "paper")
    results["towerline, no features or towers"] = fitted(
        replace(data, features={}, embeddings=None), labels
    )
    results["towerline, no towers"] = fitted(replace(data, embeddings=None), labels)
    pruned = count_pairs(rule, events.session, events.item)
    results["towerline, 300 pairs an item"] = fitted(replace(data, counts=pruned), labels)
    results["towerline, 50 labelled seeds"] = fitted(data, labels, seeds=50)
    results["towerline"] = fitted(data, labels)
    return results, np.array(catalogue.ids.take(labels.seeds).to_pylist(), int)


def show(results: dict[str, np.ndarray], ids: np.ndarray) -> None:
    """The default's design was chosen on the seeds with an even id, so the odd ones stand apart."""
    rows = []
    for name, own in results.items():
        row = {"Method": name}
        for metric, found in estimates(own, SEED).items():
            form = ",.0f" if metric == "Mean rank" else ".3f"
            row[metric] = f"{found.value:{form}}"
            if metric in METRICS[2:]:
                row[metric] += f" ({found.low:{form}}–{found.high:{form}})"
        rows.append(row | {"Recall@100, odd ids": f"{own[ids % 2 == 1, 2].mean():.3f}"})
    table(rows)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, required=True)
    parser.add_argument("--quick", action="store_true", help="only baselines that fit nothing")
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        config = load(write_films(arguments.data, Path(folder)))
        for stage in (preprocess, train, count):
            stage(config)
        show(*compare(config, list(LOG_ONLY)[: 4 if arguments.quick else None]))


if __name__ == "__main__":
    main()
