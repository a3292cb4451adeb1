"""Feature columns in normal form.

Categorical and text features are strings and numeric ones float32, null when missing. A multi-hot
feature is a list of distinct strings, never null, beside a list `<name>.weights` of float32.
A vector is a list of float32, null when missing.
"""

from collections.abc import Iterator

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from configs.sections.tables import Feature
from transforms.reading import values
from transforms.reading.rows import RowReader
from transforms.reading.values import MAX_VALUES, mask

MAX_VECTOR = 4096
_FLOAT32_MAX = float(np.finfo(np.float32).max)
_TYPES = {"numeric": pa.float32(), "vector": pa.list_(pa.float32())}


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


def read_features(reader: RowReader, features: dict[str, Feature]) -> Iterator[pa.Array]:
    """One array for each of `feature_fields`."""
    for name, feature in features.items():
        column = feature.column or name
        if feature.type == "multi_hot":
            yield from _multi_hot(reader, column, feature)
        elif feature.type == "numeric":
            number = feature_numbers(reader, column, feature)
            reader.malformed(
                mask(pc.greater(pc.abs(number), _FLOAT32_MAX)), f"{column} is too large"
            )
            yield number.cast(pa.float32())
        elif feature.type == "vector":
            yield _vectors(reader, column)
        elif feature.type == "text":
            yield values.texts(reader.cells(column, lists=True))
        else:
            yield values.ids(reader.cells(column)).values


def feature_numbers(reader: RowReader, column: str, feature: Feature) -> pa.Array:
    """A numeric feature as float64."""
    if feature.strict:
        return reader.numbers(column)
    return values.numbers(reader.cells(column), reader.table.decimal).values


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


def _multi_hot(reader: RowReader, column: str, feature: Feature) -> tuple[pa.Array, pa.Array]:
    lists = values.lists(reader.cells(column, lists=True), feature.separator)
    reader.malformed(values.lengths(lists) > MAX_VALUES, f"{column} has over {MAX_VALUES:,} values")
    weights = None
    if feature.weights and reader.has(feature.weights):
        parallel = values.lists(reader.cells(feature.weights, lists=True), feature.separator)
        uneven = values.lengths(parallel) != values.lengths(lists)
        reader.malformed(uneven, f"{feature.weights} has not one weight for each of {column}")
        lists, parallel = (pc.if_else(uneven, None, both) for both in (lists, parallel))
        weights = values.numbers(parallel.flatten(), reader.table.decimal).values
    tokens = values.ids(lists.flatten()).values
    owners = np.repeat(np.arange(len(lists)), values.lengths(lists))
    number = np.ones(len(tokens)) if weights is None else weights.to_numpy(zero_copy_only=False)
    given, usable = mask(tokens.is_valid()), np.abs(number) <= _FLOAT32_MAX
    reader.malformed(
        np.bincount(owners[given & ~usable], minlength=len(lists)) > 0,
        f"{feature.weights} is not a list of numbers (see `decimal`)",
    )
    kept = given & usable
    return bags(owners[kept], tokens.filter(kept), number[kept], len(lists))


def _vectors(reader: RowReader, column: str) -> pa.Array:
    vectors, bad = values.vectors(reader.cells(column, lists=True), reader.table.decimal)
    reader.malformed(bad, f"{column} is not a list of numbers")
    lengths = values.lengths(vectors)
    usual = np.bincount(lengths[lengths > 0], minlength=1).argmax()
    reader.malformed((lengths > 0) & (lengths != usual), f"{column} has not {usual} numbers")
    reader.malformed(lengths > MAX_VECTOR, f"{column} has over {MAX_VECTOR:,} numbers")
    return vectors
