"""Sessions as the rows of a sparse matrix with a column for each item."""

import numpy as np
from scipy.sparse import csr_array

from transforms.columns import Interactions


def memberships(events: Interactions) -> tuple[np.ndarray, np.ndarray]:
    """Sessions and their items: the chosen ones, and those on screen when they were chosen."""
    on_screen = events.label & (events.seed_item >= 0)
    return (
        np.concatenate([events.session[events.label], events.session[on_screen]]),
        np.concatenate([events.item[events.label], events.seed_item[on_screen]]),
    )


def session_matrix(
    sessions: np.ndarray, items: np.ndarray, item_count: int, most_items: int, seed: int
) -> csr_array:
    """Marks each session's distinct items: a uniform sample of `most_items` where it has more.

    So a session adds at most 1 to any count, and changes fewer than `most_items`² counts.
    """
    names, rows = np.unique(sessions, return_inverse=True)
    places = (rows.astype(np.int32), items.astype(np.int32))
    matrix = csr_array((np.ones(len(rows), bool), places), shape=(len(names), item_count))
    for row in np.flatnonzero(np.diff(matrix.indptr) > most_items):
        marks = matrix.data[matrix.indptr[row] : matrix.indptr[row + 1]]
        rng = np.random.default_rng([seed, int(names[row]) % 2**64])
        marks[:] = rng.permutation(len(marks)) < most_items
    matrix.eliminate_zeros()
    return matrix
