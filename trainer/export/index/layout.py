"""Keeps a version's leaves, cells and ladders, so that the next export can start from them."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pyarrow as pa

from configs.errors import UserError
from trainer.export.index.partition import Assignment, Partition
from trainer.export.index.tuning import Ladders, SearchParameters
from transforms.arrays import positions_in, whole
from transforms.storage import files, versions
from transforms.storage.arrays import read_arrays, write_arrays
from transforms.storage.store import read_table

FILE = "assets.extra/layout-2.npz"
"""Named for its format. A version without it only costs the next export a full build."""


@dataclass(frozen=True)
class Earlier:
    layout: Assignment
    ladders: Ladders


def write(folder: Path, partition: Partition, ladders: Ladders) -> None:
    """The items are those of the version's `versions.ITEMS`, in that order."""
    splits = {"leaves": partition.leaves.splits, "cells": partition.cells.splits}
    write_arrays(str(folder / FILE), splits | vars(ladders) | {"built": np.array(partition.built)})


def newest(output: str, ids: pa.Array) -> Earlier | None:
    """Where the served version keeps each of these items, and how deep it searches."""
    try:
        folder = versions.newest(output)
        arrays = read_arrays(files.join(folder, FILE))
        listed = read_table(files.join(folder, versions.ITEMS), ["id"])["id"]
    except (UserError, OSError, ValueError):  # There is none, or it is damaged.
        return None
    rows = positions_in(ids, whole(listed))
    cell = np.searchsorted(arrays["cells"], rows, "right") - 1
    leaf = np.searchsorted(arrays["leaves"], cell, "right") - 1
    ladders = (
        [SearchParameters(*how) for how in arrays[name].tolist()]
        for name in ("recommend", "similar")
    )
    return Earlier(
        Assignment(leaf, cell, tuple(arrays["built"])), Ladders(tuple(arrays["goal"]), *ladders)
    )
