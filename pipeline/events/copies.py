"""Rows that agree in every configured column."""

import numpy as np

from transforms.arrays import first_of_run
from transforms.hashing import mix


def numbered(keys: np.ndarray, sources: np.ndarray | None = None) -> np.ndarray:
    """Keys in which the second, third and later copies of a row within one source differ.

    The n-th copy gets the same key in any source, so a file delivered twice still adds nothing.
    """
    in_order = np.sort(keys)
    if not np.any(in_order[1:] == in_order[:-1]):
        return keys
    sources = np.zeros(len(keys), np.int32) if sources is None else sources
    order = np.lexsort((sources, keys))
    copy = np.empty(len(keys), np.uint64)
    copy[order] = np.arange(len(keys)) - first_of_run(keys[order], sources[order])
    return np.where(copy > 0, mix(keys + copy), keys)
