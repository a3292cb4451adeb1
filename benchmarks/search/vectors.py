"""Synthetic embeddings: overlapping clusters in a few directions, and noise in all of them."""

from dataclasses import dataclass

import numpy as np

DIMENSIONS = 64
LATENT = 16
CLUSTERS = 200
SPREAD = 0.6
NOISE = 0.05
SHAPES = ("unit", "trend")
"""`unit` vectors have length 1. `trend` ends in a prior, as the vectors of a trained model do."""


@dataclass(frozen=True)
class Workload:
    items: np.ndarray
    tuning_queries: np.ndarray
    queries: np.ndarray


def workload(shape: str, items: int) -> Workload:
    vectors, queries = embeddings(items, seed=1), embeddings(4600, seed=2)
    if shape == "trend":
        vectors[:, -1] = np.random.default_rng(3).normal(0, 0.5, items)
        queries[:, -1] = 1
    return Workload(vectors, queries[:600], queries[600:])


def embeddings(count: int, seed: int) -> np.ndarray:
    """Row n is of cluster `n % CLUSTERS`."""
    world, rng = np.random.default_rng(0), np.random.default_rng(seed)
    centres = world.standard_normal((CLUSTERS, LATENT), np.float32)
    directions = np.linalg.qr(world.standard_normal((DIMENSIONS, LATENT), np.float32))[0].T
    latent = centres[np.arange(count) % CLUSTERS]
    latent += SPREAD * rng.standard_normal(latent.shape, np.float32)
    vectors = NOISE * rng.standard_normal((count, DIMENSIONS), np.float32)
    vectors += _unit(latent) @ directions
    return _unit(vectors)


def _unit(rows: np.ndarray) -> np.ndarray:
    rows /= np.linalg.norm(rows, axis=1, keepdims=True)
    return rows
