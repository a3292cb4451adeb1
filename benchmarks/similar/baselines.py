"""The paper's baselines and EASE. Each yields its similarity matrix under every setting tried."""

import warnings
from collections.abc import Callable, Iterator
from itertools import product

import numpy as np
from implicit import nearest_neighbours
from implicit.cpu.als import AlternatingLeastSquares
from implicit.cpu.bpr import BayesianPersonalizedRanking
from scipy.linalg import svd
from scipy.sparse import csr_matrix
from sklearn.exceptions import ConvergenceWarning
from sklearn.linear_model import enet_path
from sklearn.preprocessing import normalize

Baseline = Callable[[csr_matrix], Iterator[np.ndarray]]
"""From sessions [sessions, items] to similarities [seeds, items]."""


def random(sessions: csr_matrix) -> Iterator[np.ndarray]:
    yield np.random.default_rng(0).random((sessions.shape[1],) * 2)


def popularity(sessions: csr_matrix) -> Iterator[np.ndarray]:
    yield np.tile(sessions.getnnz(0), (sessions.shape[1], 1))


def cooccurrence(sessions: csr_matrix) -> Iterator[np.ndarray]:
    yield (sessions.T @ sessions).toarray()


def item_knn(sessions: csr_matrix) -> Iterator[np.ndarray]:
    """implicit's three weightings, then cosines with shrinkage and an uneven popularity power."""
    for kind in ("Cosine", "TFIDF", "BM25"):
        model = getattr(nearest_neighbours, f"{kind}Recommender")(K=sessions.shape[1])
        with warnings.catch_warnings(action="ignore"):  # It warns of its own conversions.
            model.fit(sessions.astype(np.float64), show_progress=False)
        yield model.similarity.toarray()
    (together,) = cooccurrence(sessions)
    totals = together.diagonal()
    for power, shrinkage in product((0.3, 0.5, 0.7), (0, 10, 50)):
        yield together / (np.outer(totals ** (1 - power), totals**power) + shrinkage)


def pure_svd(sessions: csr_matrix) -> Iterator[np.ndarray]:
    _, strengths, factors = svd(sessions.toarray(), full_matrices=False)
    for rank, power in product((8, 16, 32, 64, 128, 256), (0, 1)):
        yield from _products(factors[:rank].T * strengths[:rank] ** power)


def wrmf(sessions: csr_matrix) -> Iterator[np.ndarray]:
    for factors, regularization, alpha in product((16, 32, 128), (1, 10, 30), (1, 10)):
        model = AlternatingLeastSquares(factors, regularization, alpha, random_state=0)
        model.fit(sessions, show_progress=False)
        yield from _products(model.item_factors)


def bpr(sessions: csr_matrix) -> Iterator[np.ndarray]:
    for factors, rate, regularization in product((32, 128), (0.01, 0.05), (0.001, 0.01, 0.05)):
        model = BayesianPersonalizedRanking(
            factors, rate, regularization, num_threads=1, random_state=0
        )
        model.fit(sessions, show_progress=False)
        yield from _products(model.item_factors)
        yield from _products(model.item_factors[:, :-1])  # Without the bias.


def slim(sessions: csr_matrix) -> Iterator[np.ndarray]:
    """A non-negative elastic net for each item on the others, read in either direction."""
    columns = sessions.tocsc()
    penalties = (30.0, 8.0, 2.0, 0.5, 0.1)
    weights = np.zeros((len(penalties), *(sessions.shape[1],) * 2), np.float32)
    for item in range(sessions.shape[1]):
        own = columns.data[columns.indptr[item] : columns.indptr[item + 1]]
        target = columns[:, item].toarray().ravel()
        own[:] = 0
        with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
            path = enet_path(
                columns, target, l1_ratio=0.001, alphas=penalties, positive=True, max_iter=20
            )
        weights[:, :, item] = path[1].T
        own[:] = 1
    for matrix in weights:
        yield from (matrix, matrix.T, matrix + matrix.T)


def ease(sessions: csr_matrix) -> Iterator[np.ndarray]:
    (together,) = cooccurrence(sessions)
    for penalty in (100, 500, 2000, 10_000, 50_000):
        inverse = np.linalg.inv(together + penalty * np.eye(len(together), dtype=np.float32))
        yield -inverse / inverse.diagonal()


def _products(factors: np.ndarray) -> Iterator[np.ndarray]:
    """Inner products, then cosines."""
    for vectors in (factors, normalize(factors)):
        yield vectors @ vectors.T


LOG_ONLY: dict[str, Baseline] = {
    "Random": random,
    "Popularity": popularity,
    "Co-occurrence": cooccurrence,
    "Item-kNN": item_knn,
    "PureSVD": pure_svd,
    "WRMF": wrmf,
    "BPR": bpr,
    "SLIM": slim,
    "EASE": ease,
}
