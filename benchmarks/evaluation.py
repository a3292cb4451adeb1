"""Exact evaluation beside TFRS's FactorizedTopK, over embeddings that are computed once.

python -m benchmarks.evaluation [--quick | --trained OUTPUT]
"""

import argparse
from collections.abc import Callable
from functools import partial
from typing import TypeVar

import numpy as np

from benchmarks.timing import median_seconds, peak_gb, table
from trainer.evaluation.stage import measure
from trainer.inputs.queries import Queries
from trainer.ops.threads import blas_threads
from trainer.ranking.exact import ranks, recall
from trainer.records.training import TrainingRecord
from transforms.dataset import Dataset

DIMENSIONS = 64
CUTOFFS = (10, 50, 100)
PAST = 50

T = TypeVar("T")


def workload(size: int, items: int) -> tuple[np.ndarray, np.ndarray, Queries]:
    """Unit vectors with no popular items to try first. A query is its target plus noise."""
    random = np.random.default_rng(0)
    item_vectors = random.standard_normal((items, DIMENSIONS), np.float32)
    item_vectors /= np.linalg.norm(item_vectors, axis=1, keepdims=True)
    targets = random.integers(items, size=size)
    vectors = item_vectors[targets] + 0.3 * random.standard_normal((size, DIMENSIONS), np.float32)
    users = np.arange(size)
    pasts = (targets[:, None] + random.integers(1, items, (size, PAST))).ravel() % items
    starts, nothing = users * PAST, np.full(size, -1)
    queries = Queries(users, targets, nothing, nothing, starts, starts + PAST, pasts)
    return vectors, item_vectors, queries


def factorized_top_k(vectors: np.ndarray, item_vectors: np.ndarray, targets: np.ndarray) -> float:
    """The faster of TFRS's two exact indices, compiled. Returns Recall@100."""
    import tensorflow as tf
    import tensorflow_recommenders as tfrs

    index = tfrs.layers.factorized_top_k.BruteForce(k=max(CUTOFFS)).index(item_vectors)
    metric = tfrs.metrics.FactorizedTopK(index, ks=CUTOFFS)

    @tf.function(autograph=False)
    def update(queries: tf.Tensor, true_items: tf.Tensor) -> None:
        metric.update_state(queries, true_items)

    for batch in tf.data.Dataset.from_tensor_slices((vectors, item_vectors[targets])).batch(500):
        update(*batch)
    return float(metric.result()[-1])


def matmul_alone(vectors: np.ndarray, item_vectors: np.ndarray) -> None:
    """Every score, thrown away, in tiles that stay in cache."""

    def multiply(block: np.ndarray) -> None:
        columns, scores = block.T.copy(), np.empty((500, len(block)), np.float32)
        for tile in item_vectors.reshape(-1, 500, DIMENSIONS):
            np.matmul(tile, columns, out=scores)

    with blas_threads() as (pool, _):
        list(pool.map(multiply, vectors.reshape(-1, 500, DIMENSIONS)))


def timed(method: Callable[[], T], repeats: int) -> tuple[float, T]:
    results = []
    return median_seconds(lambda: results.append(method()), repeats), results[-1]


def whole_stage(output: str) -> None:
    """With baselines, intervals and lists. It writes nothing."""
    training, dataset = TrainingRecord.latest(output), Dataset.open(output)
    assert training is not None, f"{output} has no model. Run `towerline train` first."
    exclude_seen = training.settings.exclude_seen
    seconds, found = timed(
        lambda: measure(dataset, training.snapshot(), [*CUTOFFS], exclude_seen, 0), 1
    )
    sizes = {"Events": dataset.manifest.rows_used, "Items": found.items, "Queries": found.queries}
    table([sizes | {"Seconds": seconds, "Peak GB": peak_gb()}])


def beside_tfrs(size: int, items: int) -> None:
    vectors, item_vectors, queries = workload(size, items)
    ours = partial(ranks, vectors, item_vectors, queries, np.ones(items, bool))
    methods = {
        "towerline, ranks to 100": lambda: recall(ours(False, 100), 100),
        "towerline, ranks to 100, past excluded": lambda: recall(ours(True, 100), 100),
        "towerline, every rank in full": lambda: recall(ours(False), 100),
        "The matmul alone": lambda: matmul_alone(vectors, item_vectors),
        "FactorizedTopK": lambda: factorized_top_k(vectors, item_vectors, queries.item),
    }
    seconds, recalls, peaks = {}, {}, {}
    for name, method in methods.items():
        if name == "FactorizedTopK":  # Its import is not timed.
            factorized_top_k(vectors[:10], item_vectors[:1000], np.arange(10))
        seconds[name], recalls[name] = timed(method, 1 if name == "FactorizedTopK" else 3)
        peaks[name] = peak_gb()
    print(f"{size:,} queries over {items:,} items of {DIMENSIONS} dimensions")
    table(
        [
            {
                "Method": name,
                "Recall@100": recalls[name] or "",
                "Seconds": own,
                "Against FactorizedTopK": f"{seconds['FactorizedTopK'] / own:.1f}x",
                "Of the matmul's speed": f"{seconds['The matmul alone'] / own:.0%}",
                "Peak GB so far": peaks[name],
            }
            for name, own in seconds.items()
        ]
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--quick", action="store_true", help="2,000 queries over 100,000 items")
    parser.add_argument("--trained", metavar="OUTPUT", help="time the whole stage on a run instead")
    chosen = parser.parse_args()
    if chosen.trained:
        whole_stage(chosen.trained)
    else:
        beside_tfrs(*((2_000, 100_000) if chosen.quick else (10_000, 1_000_000)))


if __name__ == "__main__":
    main()
