"""Feature columns in normal form.

Categorical and text features are strings and numeric ones float32, null when missing. A multi-hot
feature is a list of distinct strings, never null, beside a list `<name>.weights` of float32.
A vector is a list of float32, null when missing.
"""

from collections.abc import Iterator

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from configs.tables import Feature
from transforms.reading import sql, values
from transforms.reading.sieve import Sieve
from transforms.reading.values import mask, matches

MAX_VALUES = 100_000
MAX_VECTOR = 4096
_FLOAT32_MAX = float(np.finfo(np.float32).max)
_TYPES = {"numeric": pa.float32(), "vector": pa.list_(pa.float32())}
_BRACKETED = """coalesce(
    CASE WHEN json_valid(cell) THEN json_extract_string(cell, '$[*]') END,
    try_cast(cell AS VARCHAR[]),
    [cell])"""


def feature_columns(features: dict[str, Feature]) -> Iterator[str | None]:
    for name, feature in features.items():
        yield from (feature.column or name, feature.weights)


def feature_fields(features: dict[str, Feature], prefix: str) -> Iterator[pa.Field]:
    for name, feature in features.items():
        if feature.type == "multi_hot":
            yield pa.field(prefix + name, pa.list_(pa.string()))
            yield pa.field(f"{prefix}{name}.weights", pa.list_(pa.float32()))
        else:
            yield pa.field(prefix + name, _TYPES.get(feature.type, pa.string()))


def read_features(sieve: Sieve, features: dict[str, Feature]) -> Iterator[pa.Array]:
    """One array for each of `feature_fields`."""
    for name, feature in features.items():
        column = feature.column or name
        if feature.type == "multi_hot":
            yield from _multi_hot(sieve, column, feature)
        elif feature.type == "numeric":
            number = sieve.numbers(column)
            sieve.malformed(
                mask(pc.greater(pc.abs(number), _FLOAT32_MAX)), f"{column} is too large"
            )
            yield number.cast(pa.float32())
        elif feature.type == "vector":
            yield _vectors(sieve, column)
        elif feature.type == "text":
            yield values.texts(sieve.cells(column, lists=True))
        else:
            yield values.ids(sieve.cells(column)).values


def bags(
    owners: np.ndarray, tokens: pa.Array, weights: np.ndarray, rows: int
) -> tuple[pa.Array, pa.Array]:
    """Each row's tokens and weights. Of a token that a row repeats, the last weight counts."""
    encoded = tokens.dictionary_encode()
    keys = owners.astype(np.int64) * len(encoded.dictionary) + encoded.indices.to_numpy()
    kept = np.sort(len(keys) - 1 - np.unique(keys[::-1], return_index=True)[1])
    kept = kept[np.argsort(owners[kept], kind="stable")]
    offsets = np.searchsorted(owners[kept], np.arange(rows + 1)).astype(np.int32)
    return (
        pa.ListArray.from_arrays(offsets, tokens.take(kept)),
        pa.ListArray.from_arrays(offsets, pa.array(weights[kept], pa.float32())),
    )


def _multi_hot(sieve: Sieve, column: str, feature: Feature) -> tuple[pa.Array, pa.Array]:
    lists = as_lists(sieve.cells(column, lists=True), feature.separator)
    sieve.malformed(_lengths(lists) > MAX_VALUES, f"{column} has over {MAX_VALUES:,} values")
    weights = None
    if feature.weights:
        parallel = as_lists(sieve.cells(feature.weights, lists=True), feature.separator)
        uneven = _lengths(parallel) != _lengths(lists)
        sieve.malformed(uneven, f"{feature.weights} has not one weight for each of {column}")
        lists, parallel = (pc.if_else(uneven, None, both) for both in (lists, parallel))
        weights = values.numbers(parallel.flatten(), sieve.table.decimal).values
    tokens = values.ids(lists.flatten()).values
    owners = np.repeat(np.arange(len(lists)), _lengths(lists))
    number = np.ones(len(tokens)) if weights is None else weights.to_numpy(zero_copy_only=False)
    given, usable = mask(tokens.is_valid()), np.abs(number) <= _FLOAT32_MAX
    sieve.malformed(
        np.bincount(owners[given & ~usable], minlength=len(lists)) > 0,
        f"{feature.weights} is not a list of numbers (see `decimal`)",
    )
    kept = given & usable
    return bags(owners[kept], tokens.filter(kept), number[kept], len(lists))


def _vectors(sieve: Sieve, column: str) -> pa.Array:
    vectors, bad = values.vectors(sieve.cells(column, lists=True), sieve.table.decimal)
    sieve.malformed(bad, f"{column} is not a list of numbers")
    lengths = _lengths(vectors)
    usual = np.bincount(lengths[lengths > 0], minlength=1).argmax()
    sieve.malformed((lengths > 0) & (lengths != usual), f"{column} has not {usual} numbers")
    sieve.malformed(lengths > MAX_VECTOR, f"{column} has over {MAX_VECTOR:,} numbers")
    return vectors


def as_lists(cells: pa.Array, separator: str) -> pa.Array:
    """Lists as stored, written out like `["a", "b"]`, or joined by the separator."""
    if values.is_list(cells):
        return cells.cast(pa.list_(cells.type.value_type))
    words = values.texts(cells)
    lists = pc.split_pattern(words, separator, max_splits=MAX_VALUES)
    bracketed = matches(words, r"""(?s)^\[\s*(["'].*|[^\[\]]*)\]$""")
    if bracketed.any():
        parsed = sql.select(_BRACKETED, pc.if_else(bracketed, words, "[]"))
        lists = pc.if_else(bracketed, parsed.cast(lists.type), lists)
    return lists


def _lengths(lists: pa.Array) -> np.ndarray:
    return pc.list_value_length(lists).fill_null(0).to_numpy()
