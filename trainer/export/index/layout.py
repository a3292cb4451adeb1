"""Keeps a version's leaves and cells, so that the next export can start from them."""

import io
from pathlib import Path
from zipfile import BadZipFile

import numpy as np
import pyarrow as pa

from configs.errors import UserError
from trainer.export.index.partition import Layout, Partition
from transforms.arrays import positions_in, whole
from transforms.storage import files, versions
from transforms.storage.store import read_table

FILE = "assets.extra/layout-1.npz"
"""Named for its format. A version without it only costs the next export a full build."""


def write(folder: Path, partition: Partition) -> None:
    """The items are those of the version's `versions.ITEMS`, in that order."""
    leaves, cells = partition.leaves.splits, partition.cells.splits
    np.savez(folder / FILE, leaves=leaves, cells=cells, built=partition.built)


def newest(output: str, ids: pa.Array) -> Layout | None:
    """Where the served version keeps each of these items."""
    try:
        folder = versions.newest(output)
        arrays = dict(np.load(io.BytesIO(files.read(files.join(folder, FILE)))))
        listed = read_table(files.join(folder, versions.ITEMS), ["id"])["id"]
    except (UserError, OSError, ValueError, BadZipFile):  # There is none, or it is damaged.
        return None
    rows = positions_in(ids, whole(listed))
    cell = np.searchsorted(arrays["cells"], rows, "right") - 1
    return Layout(
        np.searchsorted(arrays["leaves"], cell, "right") - 1, cell, tuple(arrays["built"])
    )
