"""The stored table of the users or the items. A row's position is its identity."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from transforms.arrays import whole
from transforms.columns import ATTRIBUTE, Bags, Catalogue
from transforms.storage import migrations
from transforms.storage.manifest import FittedFeatures, Manifest
from transforms.storage.store import Store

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
    stored = migrations.items_table(stored, fitted.features if fitted else {})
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


def with_ids(rows: pa.Table, manifest: Manifest, store: Store) -> pa.Table:
    """Stored events with ids for the identities of their `user` and `item`. Nobody is null."""
    for name in ("user", "item"):
        ids = store.read(manifest.entities[f"{name}s"].file, ["id"])[0]
        identities = pc.if_else(pc.less(rows[name], 0), None, rows[name])
        rows = rows.set_column(rows.column_names.index(name), name, ids.take(identities))
    return rows
