"""The stored table of the users or the items. A row's position is its identity."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from transforms.arrays import whole
from transforms.columns import Bags, Catalogue
from transforms.storage.manifest import FittedFeatures

ATTRIBUTE = "attribute."  # starts the name of each column that a filter may name
BLANK = pa.table(
    {
        "id": pa.array([None], pa.large_string()),
        "title": pa.array([None], pa.large_string()),
        "released": pa.array([np.nan], pa.float32()),
        "released_at": pa.array([np.nan], pa.float64()),
        "values": pa.array([[]], pa.large_list(pa.int32())),
        "weights": pa.array([[]], pa.large_list(pa.float32())),
        "active": [False],
    }
)


def catalogue_of(stored: pa.Table, fitted: FittedFeatures | None) -> Catalogue:
    """The stored items in memory."""
    stored = migrated(stored, fitted)
    attributes = {
        name.removeprefix(ATTRIBUTE): whole(stored[name]) for name in attribute_names(stored)
    }
    years = stored["released"].to_numpy()
    if not np.isnan(years).all():
        attributes.setdefault("released", pa.array(years, pa.float64(), from_pandas=True))
    return Catalogue(
        ids=whole(stored["id"]),
        features=bags_of(stored["values"], stored["weights"], fitted.size if fitted else 0),
        active=stored["active"].to_numpy(),
        titles=whole(stored["title"]),
        released=years,
        released_at=stored["released_at"].to_numpy(),
        attributes=pa.table({"": stored["id"], **attributes}).drop_columns(""),  # Keeps its length.
    )


def bags_of(values: pa.ChunkedArray, weights: pa.ChunkedArray, size: int) -> Bags:
    """Two stored columns of lists as flat arrays."""
    lengths = pc.list_value_length(values).to_numpy()
    splits = np.concatenate([[0], np.cumsum(lengths, dtype=np.int64)])
    return Bags(
        splits, pc.list_flatten(values).to_numpy(), pc.list_flatten(weights).to_numpy(), size
    )


def attribute_names(rows: pa.Table) -> list[str]:
    return [name for name in rows.column_names if name.startswith(ATTRIBUTE)]


def migrated(stored: pa.Table, fitted: FittedFeatures | None) -> pa.Table:
    """Format 1 had no release times, and held attributes only as tags such as `genres=Comedy`."""
    if "released_at" in stored.column_names:
        return stored
    tags, stored = whole(stored["tags"]), stored.drop_columns("tags")
    flat, owners = tags.flatten().cast(pa.string()), pc.list_parent_indices(tags).to_numpy()
    for name, feature in sorted(fitted.features.items() if fitted else []):
        own = pc.starts_with(flat, f"{name}=").to_numpy(zero_copy_only=False)
        values = pc.utf8_slice_codeunits(flat.filter(own), len(name) + 1)
        splits = np.searchsorted(owners[own], np.arange(len(stored) + 1)).astype(np.int32)
        if feature.type == "multi_hot":
            stored = stored.append_column(
                ATTRIBUTE + name, pa.ListArray.from_arrays(splits, values)
            )
        elif feature.type == "categorical":
            first = pa.array(splits[:-1], mask=np.diff(splits) == 0)
            stored = stored.append_column(ATTRIBUTE + name, values.take(first))
    return stored.append_column("released_at", [np.full(len(stored), np.nan)])
