"""Sorting, grouping and matching of whole columns."""

from collections.abc import Iterator
from itertools import pairwise

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc


def whole(column: pa.Array | pa.ChunkedArray) -> pa.Array:
    if isinstance(column, pa.Array):
        return column
    return column.chunk(0) if column.num_chunks == 1 else column.combine_chunks()


def stable_order(values: np.ndarray) -> np.ndarray:
    """A stable argsort of 32-bit integers. Packed with their positions, they sort with SIMD."""
    packed = values.astype(np.int64) << 32 | np.arange(len(values))
    packed.sort()
    return packed & 0xFFFFFFFF


def run_starts(*columns: np.ndarray) -> np.ndarray:
    """True for the first row, and for each that differs from the one before in any column."""
    starts = np.zeros(len(columns[0]), bool)
    starts[:1] = True
    for column in columns:
        starts[1:] |= column[1:] != column[:-1]
    return starts


def first_of_run(*columns: np.ndarray) -> np.ndarray:
    """For each row, the position at which its run of equal rows begins."""
    starts = run_starts(*columns)
    return np.maximum.accumulate(np.arange(len(starts)) * starts)


def runs(values: np.ndarray) -> Iterator[tuple[int, int, int]]:
    """The value, start and stop of each run of equal values."""
    for start, stop in pairwise([*np.flatnonzero(run_starts(values)).tolist(), len(values)]):
        yield int(values[start]), start, stop


def groups(keys: np.ndarray) -> Iterator[tuple[int, np.ndarray]]:
    """Each distinct key, with the positions that hold it, in their order."""
    order = stable_order(keys)
    for key, start, stop in runs(keys[order]):
        yield key, order[start:stop]


def windows(starts: np.ndarray, stops: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The row splits and the positions of all the ranges `starts[r]:stops[r]`, end to end."""
    lengths = stops - starts
    splits = np.concatenate([[0], np.cumsum(lengths)])
    return splits, np.repeat(starts - splits[:-1], lengths) + np.arange(splits[-1])


def positions_in(ids: pa.Array | pa.ChunkedArray, known: pa.Array) -> np.ndarray:
    """int32: where each id stands in `known`, or -1. Only `ids` is hashed, as `known` is larger."""
    if ids.null_count == len(ids):
        return np.full(len(ids), -1, np.int32)
    encoded = whole(ids).cast(known.type).dictionary_encode()
    matches = pc.index_in(known, value_set=encoded.dictionary).fill_null(-1).to_numpy()
    found = np.flatnonzero(matches >= 0)
    positions = np.full(len(encoded.dictionary) + 1, -1, np.int32)
    positions[matches[found]] = found
    return positions[encoded.indices.fill_null(-1).to_numpy()]
