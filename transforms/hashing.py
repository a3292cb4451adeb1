"""Stable 64-bit hashes of whole columns. They are stored, so they must never change."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pandas.util import hash_array

from transforms.arrays import first_of_run, whole


def mix(values: np.ndarray) -> np.ndarray:
    """SplitMix64's finaliser: a one-to-one scramble of uint64."""
    values = values + np.uint64(0x9E3779B97F4A7C15)
    for shift, factor in ((30, 0xBF58476D1CE4E5B9), (27, 0x94D049BB133111EB)):
        values ^= values >> np.uint64(shift)
        values *= np.uint64(factor)
    return values ^ (values >> np.uint64(31))


def hash_column(column: pa.Array | pa.ChunkedArray) -> np.ndarray:
    """uint64 [rows] for strings, numbers, or lists of either. Null is 0."""
    column = whole(column)
    if column.null_count == len(column):
        return np.zeros(len(column), np.uint64)
    if pa.types.is_list(column.type) or pa.types.is_large_list(column.type):
        hashes = np.zeros(len(column), np.uint64)
        np.add.at(hashes, pc.list_parent_indices(column).to_numpy(), hash_column(column.flatten()))
        return hashes
    if pa.types.is_string(column.type) or pa.types.is_large_string(column.type):
        encoded = column.dictionary_encode()
        distinct = hash_array(encoded.dictionary.to_numpy(zero_copy_only=False), categorize=False)
        return np.append(distinct, np.uint64(0))[encoded.indices.fill_null(-1).to_numpy()]
    wide = column.cast(pa.float64() if pa.types.is_floating(column.type) else pa.int64())
    hashes = mix(wide.fill_null(0).to_numpy().view(np.uint64))
    return hashes * column.is_valid().to_numpy(zero_copy_only=False)


def hash_rows(table: pa.Table) -> np.ndarray:
    """uint64 [rows], whatever the order of the columns."""
    hashes = np.zeros(len(table), np.uint64)
    for name in sorted(table.column_names):
        hashes = mix(hashes ^ hash_column(table[name]))
    return hashes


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
