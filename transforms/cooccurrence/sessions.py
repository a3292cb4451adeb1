"""n(s, c), the number of sessions that hold both a seed s and a candidate c."""

from dataclasses import dataclass

import numpy as np
from scipy.sparse import csr_array

from transforms.columns import Interactions


class SessionCounter:
    def __init__(self, sessions: csr_array) -> None:
        """`sessions` is [sessions, N], with a 1 for each item that a session holds."""
        self.sessions, self._by_item = sessions, sessions.T.tocsr()
        self.totals = np.diff(self._by_item.indptr)
        lengths = np.diff(sessions.indptr).astype(np.int64)
        self.sizes = np.minimum(self._by_item @ lengths, len(self.totals))

    def count(self, items: np.ndarray) -> csr_array:
        pairs = self._by_item[items] @ self.sessions
        pairs.data[pairs.indices == np.repeat(items, np.diff(pairs.indptr))] = 0
        pairs.eliminate_zeros()
        return pairs


@dataclass(frozen=True)
class SameSession:
    """Any two distinct items of a session pair, with a weight of 1."""

    items: int
    width: int
    """How many pairs an item keeps."""
    most_items: int
    """A session with more is sampled down, so that it changes fewer than `most_items`² counts."""
    seed: int

    def columns(self, events: Interactions) -> tuple[np.ndarray, tuple[np.ndarray, ...]]:
        """A session holds the chosen items, and those on screen when they were chosen."""
        on_screen = events.label & (events.seed_item >= 0)
        session = np.concatenate([events.session[events.label], events.session[on_screen]])
        item = np.concatenate([events.item[events.label], events.seed_item[on_screen]])
        return session, (session, item)

    def counter(self, *columns: np.ndarray) -> SessionCounter:
        session, item = columns
        names, rows = np.unique(session, return_inverse=True)
        places = (rows.astype(np.int32), item.astype(np.int32))
        held = csr_array((np.ones(len(rows), bool), places), shape=(len(names), self.items))
        for row in np.flatnonzero(np.diff(held.indptr) > self.most_items):
            marks = held.data[held.indptr[row] : held.indptr[row + 1]]
            rng = np.random.default_rng([self.seed, int(names[row]) % 2**64])
            marks[:] = rng.permutation(len(marks)) < self.most_items
        held.eliminate_zeros()
        return SessionCounter(held.astype(np.int32))

    def strongest(self, pairs: csr_array, totals: np.ndarray) -> csr_array:
        """Half of the places go by count and the rest by cosine: count alone would keep only the
        popular items, which are the bias that the model has to remove. Changes `pairs`."""
        rarity = np.maximum(totals, 1).astype(np.float32) ** -0.5
        for row in np.flatnonzero(np.diff(pairs.indptr) > self.width):
            span = slice(*pairs.indptr[row : row + 2])
            items, counts = pairs.indices[span], pairs.data[span].astype(np.float32)
            rarities = rarity.take(items)
            by_cosine = counts * rarities
            # Of equal counts the rarer item wins, as it does by cosine.
            by_cosine[_is_top(counts + rarities / 2, items, self.width // 2)] = np.inf
            pairs.data[span] *= _is_top(by_cosine, items, self.width)
        pairs.eliminate_zeros()
        return pairs.sorted_indices()


def _is_top(scores: np.ndarray, items: np.ndarray, k: int) -> np.ndarray:
    """Marks the k highest of positive float32 scores. The lower item wins a tie."""
    keys = (scores.view(np.int32).astype(np.int64) << 32) - items
    return keys >= np.partition(keys, -k)[-k]
