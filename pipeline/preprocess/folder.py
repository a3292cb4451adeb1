"""Compares the output folder with its manifest."""

import os
import re
from contextlib import suppress

from transforms.storage import files
from transforms.storage.manifest import Manifest
from transforms.storage.store import Store

_FOLDERS = ("events", "data", "index", "transform")
_MARK = r"[a-z]+-[0-9a-f]{8}-[0-9a-f]{12}"  # See `Work.name`. Nothing without it is ever deleted.
_OURS = re.compile(
    rf"(events|index|transform|data/day=[\d-]+)/"
    rf"({_MARK}\.(parquet|arrow|tfrecord|json)|\.{_MARK}\.\w+\.\w{{32}}\.partial)"
    rf"|transform/{_MARK}/.*"
)


def stored_sizes(store: Store) -> dict[str, int]:
    """The size of each file that preprocessing wrote, by name."""
    root = store.path("")
    found = (file for folder in _FOLDERS for file in files.listing(store.path(folder)).items())
    sizes = {path.removeprefix(root): size for path, size in found}
    return {name: size for name, size in sizes.items() if _OURS.fullmatch(name)}


def leftovers(sizes: dict[str, int], manifest: Manifest) -> set[str]:
    """The files that were replaced, or that a run left when it died."""
    used = {file.name for file in manifest.stored_files()}
    graphs = tuple(f"{fitted.graph}/" for fitted in manifest.features.values())
    return {name for name in sizes.keys() - used if not name.startswith(graphs)}


def sweep(store: Store) -> None:
    """Deletes the leftovers, and the folders that this empties."""
    unused = leftovers(stored_sizes(store), Manifest.latest(store.root) or Manifest())
    files.remove(*map(store.path, unused))
    emptied = {store.path(os.path.dirname(name)) for name in unused}
    scratch = [folder for folder, _, _ in os.walk(store.path("transform"))]
    for folder in sorted([*emptied, *scratch, *map(store.path, _FOLDERS)], reverse=True):
        with suppress(OSError):  # Only an empty folder goes, and object stores have none.
            os.rmdir(folder)
