"""Each way to search, saved as a model from query vectors to item numbers."""

from collections.abc import Callable
from functools import partial
from pathlib import Path

import numpy as np
import tensorflow as tf
import tensorflow_recommenders as tfrs

from benchmarks.search.vectors import Workload
from trainer.export.index.exact import Vectors
from trainer.export.index.tuning import Tuner, build_index
from trainer.ops.variables import take
from transforms.runtime.environment import has_scann_op

K = 100
TARGET_RECALL = 0.95
Built = tuple[tf.Module, Callable[[tf.Tensor], tf.Tensor]]

# Leaves, leaves searched, dimensions a block, and items rescored.
BY_HAND = (2000, 60, 2, 400)
BY_GRID = {"unit": (2000, 14, 1, 200), "trend": (2000, 15, 2, 400)}
"""From `--grid`. With a trend, recall varies by build: the grid's fastest fell to 0.91 in another,
so this one rescores more."""


def contenders(shape: str) -> dict[str, Callable[[Workload], Built]]:
    builders = {"TFRS BruteForce": brute_force, "scann": partial(ours, "scann")}
    builders["exact"] = partial(ours, "exact")
    if has_scann_op():
        builders["scann-op"] = partial(ours, "scann-op")
        builders["TFRS ScaNN, by hand"] = partial(layer, *BY_HAND)
        builders["TFRS ScaNN, by grid"] = partial(layer, *BY_GRID[shape])
    return builders


def brute_force(workload: Workload) -> Built:
    index = tfrs.layers.factorized_top_k.BruteForce(k=K).index(tf.constant(workload.items))
    return index, lambda queries: index(queries)[1]


def layer(leaves: int, searched: int, block: int, rescored: int, workload: Workload) -> Built:
    index = tfrs.layers.factorized_top_k.ScaNN(
        k=K,
        num_leaves=round(leaves * (len(workload.items) / 1e6) ** 0.5),
        num_leaves_to_search=searched,
        dimensions_per_block=block,
        num_reordering_candidates=rescored,
    ).index(tf.constant(workload.items))
    return index, lambda queries: index(queries)[1]


def ours(kind: str, workload: Workload) -> Built:
    vectors, queries = Vectors(workload.items), workload.tuning_queries
    index = build_index(kind, vectors, queries, seed=0)
    ladder = Tuner(index, vectors, TARGET_RECALL).ladder(queries, K)
    print(f"{kind}: {index.leaves} leaves, {ladder}")
    index.numbers = tf.Variable(vectors.order.astype(np.int32))  # The index has its own order.
    return index, lambda queries: take(index.numbers, index.search(queries, *ladder[0]).items)


def save(built: Built, dimensions: int, folder: Path) -> None:
    root = tf.Module()
    root.index, search = built
    signature = tf.function(
        lambda queries: {"items": search(queries)},
        [tf.TensorSpec([None, dimensions], name="queries")],
        autograph=False,
    )
    signature(np.zeros((1, dimensions), np.float32))  # Keras saves only a layer that was called.
    options = tf.saved_model.SaveOptions(namespace_whitelist=["Scann"])
    tf.saved_model.save(root, str(folder), signature, options)
