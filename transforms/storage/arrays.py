"""Named arrays in one `.npz` file."""

import zipfile
from collections.abc import Mapping

import numpy as np

from configs.errors import UserError
from transforms.storage import files

Arrays = dict[str, np.ndarray]


def write_arrays(path: str, arrays: Mapping[str, np.ndarray]) -> int:
    """Returns the file's size."""
    with files.writing(path) as file:
        np.savez(file, allow_pickle=False, **arrays)
        return file.tell()


def read_arrays(path: str, skipping: tuple[str, ...] = (), delete: str = "it") -> Arrays:
    """All arrays but those whose names start as in `skipping`, checked against their CRCs.

    `delete` tells the user what must go before a damaged file is made again.
    """
    try:
        with files.reading(path) as file, np.load(file) as archive:
            return {name: archive[name] for name in archive if not name.startswith(skipping)}
    except (zipfile.BadZipFile, FileNotFoundError, EOFError, ValueError) as error:
        raise UserError(
            f"{path} is damaged or missing. Restore it from a backup, or delete {delete} and run "
            "`towerline run`, which makes it again."
        ) from error


def prefixed(prefix: str, arrays: Mapping[str, np.ndarray]) -> Arrays:
    return {prefix + name: array for name, array in arrays.items()}


def within(arrays: Mapping[str, np.ndarray], prefix: str) -> Arrays:
    """Undoes `prefixed`, and leaves out the other arrays."""
    return {n.removeprefix(prefix): array for n, array in arrays.items() if n.startswith(prefix)}
