"""Splits a catalogue into leaves of items that the same queries like, with ScaNN's k-means."""

import tempfile
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from scipy import sparse

SAMPLES_PER_LEAF = 50
ITERATIONS = 8
OPTIMISM = 2.0
"""A leaf is ranked by its mean score plus this many standard deviations of its items' scores."""
CHUNK = 2048


@dataclass(frozen=True)
class Partition:
    leaf: np.ndarray  # [items]
    centres: np.ndarray  # [leaves, D]
    bonus: np.ndarray  # [leaves]


def leaf_count(items: int) -> int:
    """Balances the cost of choosing leaves against the cost of reading them."""
    return max(1, min(round(4 * items**0.5), items // 64))


def partition(vectors: np.ndarray, queries: np.ndarray, head: np.ndarray, seed: int) -> Partition:
    """The `head` items form a leaf of their own, which is always read."""
    metric = _query_metric(queries)
    leaves = leaf_count(len(vectors))
    sample = np.random.default_rng(seed).permutation(len(vectors))[: leaves * SAMPLES_PER_LEAF]
    points = vectors[np.sort(sample)] @ metric
    centres = _means(points, _scann_leaves(points, leaves))

    # The nearest centre has the largest x·c − c·c / 2.
    axes, offsets = metric @ centres.T, (centres**2).sum(1) / 2
    leaf = np.empty(len(vectors), np.int32)
    for start in range(0, len(vectors), CHUNK):
        closeness = vectors[start : start + CHUNK] @ axes
        leaf[start : start + CHUNK] = np.subtract(closeness, offsets, out=closeness).argmax(1)
    leaf[head] = len(centres)
    leaf = np.unique(leaf, return_inverse=True)[1]

    centres = _means(vectors, leaf)
    errors = np.empty((len(vectors), 1), np.float32)
    for start in range(0, len(vectors), CHUNK):
        rows = slice(start, start + CHUNK)
        errors[rows, 0] = (((vectors[rows] - centres[leaf[rows]]) @ metric) ** 2).sum(1)
    bonus = OPTIMISM * np.sqrt(_means(errors, leaf)[:, 0])
    bonus[leaf[head]] = np.finfo(np.float32).max / 2
    return Partition(leaf, centres, bonus)


def _query_metric(queries: np.ndarray) -> np.ndarray:
    """W such that |(x − y) W|² is the mean squared difference of x's and y's scores.

    A little is added in every direction, for queries unlike these.
    """
    moments = (queries.T @ queries).astype(np.float64) / len(queries)
    variances, directions = np.linalg.eigh(moments)
    return (directions * np.sqrt(variances + 0.05 * variances.mean())).astype(np.float32)


def _scann_leaves(points: np.ndarray, leaves: int) -> np.ndarray:
    """Each point's leaf."""
    if leaves == 1:
        return np.zeros(len(points), np.int32)
    from scann import scann_ops_pybind  # Here, as it is installed on Linux alone.

    builder = scann_ops_pybind.builder(points, 1, "squared_l2").tree(
        leaves,
        num_leaves_to_search=1,
        training_sample_size=len(points),
        min_partition_size=5,
        training_iterations=ITERATIONS,
    )
    with tempfile.TemporaryDirectory() as folder:
        builder.score_brute_force(quantize=True).build().serialize(folder)
        return np.load(Path(folder, "datapoint_to_token.npy"))


def _means(rows: np.ndarray, groups: np.ndarray) -> np.ndarray:
    """The mean row of each group that has any."""
    _, groups, sizes = np.unique(groups, return_inverse=True, return_counts=True)
    shares = (1 / sizes[groups]).astype(np.float32)
    return sparse.csr_array((shares, (groups, np.arange(len(rows))))) @ rows
