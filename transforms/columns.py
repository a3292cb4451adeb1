"""A data set's contents in memory. Users and items are identity indices; -1 is nobody."""

from dataclasses import dataclass

import numpy as np
import pyarrow as pa

ATTRIBUTE = "attribute."  # starts the name of each column that a filter may name


@dataclass(frozen=True)
class Bags:
    """All features of one table: row r is the sum of `weights` times the embeddings of `values`.

    Row r's entries are `splits[r]:splits[r + 1]`. Values are below `size`, hash buckets first.
    """

    splits: np.ndarray  # int64 [rows + 1]
    values: np.ndarray  # int32
    weights: np.ndarray  # float32
    size: int


@dataclass(frozen=True)
class Entities:
    """Every user, or every item, that the data set has met. Position is identity."""

    ids: pa.Array  # large_string
    features: Bags


@dataclass(frozen=True)
class Catalogue(Entities):
    active: np.ndarray  # bool: may be recommended
    titles: pa.Array  # large_string, null where there is none
    released: np.ndarray  # float32 year, NaN where unknown
    released_at: np.ndarray  # float64 microseconds, NaN where unknown or only a year
    attributes: pa.Table  # what a filter may name: strings, lists of strings or float64, or null


@dataclass(frozen=True)
class Interactions:
    """Events without their histories, in order of time."""

    user: np.ndarray  # int32
    item: np.ndarray  # int32
    time: np.ndarray  # int64 microseconds since the epoch
    reward: np.ndarray  # float32
    label: np.ndarray  # bool: false for an item that was shown and skipped
    repeat: np.ndarray  # bool: the user has a strictly earlier positive event with this item
    seed_item: np.ndarray  # int32
    session: np.ndarray  # int64 hash of the session, or of the user where none is configured
    event: np.ndarray  # int32 index into `Dataset.event_types`, 0 where none is configured
