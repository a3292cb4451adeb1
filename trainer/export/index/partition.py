"""Groups items that the same queries like: into leaves with ScaNN's k-means, then into cells."""

import tempfile
import warnings
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import numpy as np
from scipy import sparse
from scipy.cluster.vq import kmeans2

from trainer.ops.threads import blas_threads
from transforms.arrays import groups

SAMPLES_PER_LEAF = 100
ITERATIONS = 8
CELL_SIZE = 32
OPTIMISM = 1.5
"""A group is ranked by its mean score plus this many standard deviations of its items' scores."""
CHUNK = 1024


@dataclass(frozen=True)
class Level:
    """Group g holds members `splits[g]:splits[g + 1]` of the level below."""

    centres: np.ndarray
    bonus: np.ndarray
    splits: np.ndarray


@dataclass(frozen=True)
class Partition:
    leaves: Level
    cells: Level
    items: np.ndarray  # cell by cell


def partition(vectors: np.ndarray, queries: np.ndarray, seed: int) -> Partition:
    metric, rng = _query_metric(queries), np.random.default_rng(seed)
    count = max(1, min(round(len(vectors) ** 0.5), len(vectors) // (4 * CELL_SIZE)))
    sample = rng.permutation(len(vectors))[: count * SAMPLES_PER_LEAF]
    points = vectors[np.sort(sample)] @ metric
    centres = _means(points, _scann_leaves(points, count))

    def divided(numbered: tuple[int, np.ndarray]) -> tuple[tuple, tuple, np.ndarray]:
        number, members = numbered
        own = vectors[members]
        cell = _cells(own @ metric, np.random.default_rng([seed, number]))
        leaf = (*_summary(own, np.zeros_like(cell), metric), [cell.max() + 1])
        cells = (*_summary(own, cell, metric), np.bincount(cell))
        return leaf, cells, members[np.argsort(cell, kind="stable")]

    chunks = np.split(vectors, range(CHUNK, len(vectors), CHUNK))
    # Equal points leave cells empty, and k-means warns of that.
    with blas_threads() as (pool, _), warnings.catch_warnings(action="ignore"):
        nearest = partial(_nearest, metric @ centres.T, (centres**2).sum(1) / 2)
        leaf_of = np.concatenate(list(pool.map(nearest, chunks)))
        leaves, cells, items = zip(*pool.map(divided, groups(leaf_of)), strict=True)
    return Partition(_level(leaves), _level(cells), np.concatenate(items).astype(np.int32))


def _query_metric(queries: np.ndarray) -> np.ndarray:
    """W such that |(x − y) W|² is the mean squared difference of x's and y's scores.

    A little is added in every direction, for queries unlike these.
    """
    moments = (queries.T @ queries).astype(np.float64) / len(queries)
    variances, directions = np.linalg.eigh(moments)
    return (directions * np.sqrt(variances + 0.05 * variances.mean() + 1e-9)).astype(np.float32)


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
        return _renumbered(np.load(Path(folder, "datapoint_to_token.npy")))


def _nearest(axes: np.ndarray, offsets: np.ndarray, vectors: np.ndarray) -> np.ndarray:
    """The nearest centre has the largest x·c − c·c / 2."""
    closeness = vectors @ axes
    return np.subtract(closeness, offsets, out=closeness).argmax(1)


def _cells(points: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Each point's cell. k-means takes quadratic time, so a huge leaf gets larger cells."""
    count = min(-(-len(points) // CELL_SIZE), 1000)
    return _renumbered(kmeans2(points, count, ITERATIONS, minit="points", rng=rng)[1])


def _summary(
    vectors: np.ndarray, group: np.ndarray, metric: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Each group's centre and bonus."""
    centres = _means(vectors, group)
    errors = (((vectors - centres[group]) @ metric) ** 2).sum(1)
    return centres, OPTIMISM * np.sqrt(_means(errors, group))


def _level(parts: tuple[tuple, ...]) -> Level:
    centres, bonus, sizes = map(np.concatenate, zip(*parts, strict=True))
    return Level(centres, bonus, np.append(0, np.cumsum(sizes)).astype(np.int32))


def _renumbered(group: np.ndarray) -> np.ndarray:
    """Without the numbers of empty groups."""
    return np.unique(group, return_inverse=True)[1]


def _means(rows: np.ndarray, group: np.ndarray) -> np.ndarray:
    shares = (1 / np.bincount(group)[group]).astype(np.float32)
    return sparse.csc_array((shares, group, np.arange(len(rows) + 1))) @ rows
