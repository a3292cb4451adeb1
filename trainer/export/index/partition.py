"""Groups items that the same queries like: into leaves with ScaNN's k-means, then into cells."""

import warnings
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
from scipy import sparse
from scipy.cluster.vq import kmeans2, vq

from trainer.ops.threads import blas_threads
from transforms.arrays import groups
from transforms.storage import temporary

SAMPLES_PER_LEAF = 100
ITERATIONS = 8
CELL_SIZE = 32
OPTIMISM = 1.5
"""A group is ranked by its mean score plus this many standard deviations of its items' scores."""
CHUNK = 1024
MOST_GROWTH, MOST_LOOSENING = 0.25, 0.1
"""Beyond these shares of change since the leaves were learned, they are learned afresh."""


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
    built: tuple[float, float]
    """The number of items, and the cells' looseness, when the leaves were last learned."""


@dataclass(frozen=True)
class Assignment:
    """Each item's leaf and cell in an earlier partition, or -1 for an item that is new."""

    leaf: np.ndarray
    cell: np.ndarray
    built: tuple[float, float]


def partition(
    vectors: np.ndarray, queries: np.ndarray, seed: int, earlier: Assignment | None = None
) -> Partition:
    """Adjusts an `earlier` layout while that stays nearly as good as a new one was."""
    metric = _query_metric(queries)
    if earlier and (earlier.leaf >= 0).any():
        items, looseness = earlier.built
        if abs(len(vectors) - items) <= MOST_GROWTH * items:
            adjusted = _adjusted(vectors, metric, seed, earlier)
            if adjusted.built[1] <= (1 + MOST_LOOSENING) * looseness:
                return replace(adjusted, built=earlier.built)
    count = max(1, min(round(len(vectors) ** 0.5), len(vectors) // (4 * CELL_SIZE)))
    sample = np.random.default_rng(seed).permutation(len(vectors))[: count * SAMPLES_PER_LEAF]
    points = vectors[np.sort(sample)] @ metric
    leaf = _nearest(vectors, metric, _means(points, _scann_leaves(points, count)))
    return _divided(vectors, metric, seed, leaf, np.full(len(vectors), -1))


def _adjusted(vectors: np.ndarray, metric: np.ndarray, seed: int, earlier: Assignment) -> Partition:
    """Each item goes to the nearest of the leaves, which have moved with their items."""
    numbers, leaf = np.unique(earlier.leaf, return_inverse=True)
    first = int(numbers[0] < 0)  # New items are the first group so far.
    leaf = numbers[first + _nearest(vectors, metric, _means(vectors, leaf)[first:] @ metric)]
    return _divided(vectors, metric, seed, leaf, np.where(leaf == earlier.leaf, earlier.cell, -1))


def _divided(
    vectors: np.ndarray, metric: np.ndarray, seed: int, leaf: np.ndarray, cell: np.ndarray
) -> Partition:
    """Cuts each leaf into cells, starting from the items' earlier `cell` where they have one."""

    def divided(numbered: tuple[int, np.ndarray]) -> tuple[tuple, tuple, np.ndarray]:
        number, members = numbered
        own = vectors[members]
        own_cell = _cells(own @ metric, cell[members], np.random.default_rng([seed, number]))
        whole = (*_summary(own, np.zeros_like(own_cell), metric), [own_cell.max() + 1])
        cells = (*_summary(own, own_cell, metric), np.bincount(own_cell))
        return whole, cells, members[np.argsort(own_cell, kind="stable")]

    # Equal points leave cells empty, and k-means warns of that.
    with blas_threads() as (pool, _), warnings.catch_warnings(action="ignore"):
        *levels, items = zip(*pool.map(divided, groups(leaf)), strict=True)
    leaves, cells = map(_level, levels)
    # The share of the variance in scores that lies within cells.
    sizes = np.diff(cells.splits)
    within = np.average((cells.bonus / OPTIMISM) ** 2, weights=sizes)
    centres = (cells.centres - np.average(cells.centres, 0, sizes)) @ metric
    looseness = within / (within + np.average((centres**2).sum(1), weights=sizes) + 1e-12)
    return Partition(
        leaves, cells, np.concatenate(items).astype(np.int32), (len(vectors), looseness)
    )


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
    with temporary.folder() as folder:
        builder.score_brute_force(quantize=True).build().serialize(folder)
        return _renumbered(np.load(Path(folder, "datapoint_to_token.npy")))


def _nearest(vectors: np.ndarray, metric: np.ndarray, centres: np.ndarray) -> np.ndarray:
    """Each vector's nearest centre, which has the largest x·c − c·c / 2."""
    axes, offsets = metric @ centres.T, (centres**2).sum(1) / 2

    def nearest(some: np.ndarray) -> np.ndarray:
        closeness = some @ axes
        return np.subtract(closeness, offsets, out=closeness).argmax(1)

    with blas_threads() as (pool, _):
        chunks = np.split(vectors, range(CHUNK, len(vectors), CHUNK))
        return np.concatenate(list(pool.map(nearest, chunks)))


def _cells(points: np.ndarray, earlier: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Each point's cell. k-means takes quadratic time, so a huge leaf gets larger cells."""
    count, known = min(-(-len(points) // CELL_SIZE), 1000), earlier >= 0
    if len(np.unique(earlier[known])) * (1 + MOST_GROWTH) >= count:
        centres = _means(points[known], _renumbered(earlier[known]))
        return _renumbered(vq(points, centres, check_finite=False)[0])
    return _renumbered(
        kmeans2(points, count, ITERATIONS, minit="points", rng=rng, check_finite=False)[1]
    )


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
