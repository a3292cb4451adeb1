"""The serving folder, in which TF Serving takes any folder named by an integer for a version.

So a version appears, and goes, in one step: by a rename on a local disk. An object store has no
such rename, and there `saved_model.pb` is the last file to arrive and the first to go.
"""

import os
import re
import shutil
from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext
from pathlib import Path
from typing import TypeVar

from apache_beam.io.filesystems import FileSystems

from configs.errors import UserError
from transforms.storage import files, temporary

MODEL = "saved_model.pb"
RECORD = "assets.extra/towerline.json"
"""Marks a version as towerline's. No other is read or deleted."""
ITEMS = "assets.extra/items.parquet"
"""The catalogue's ids and titles, in the order of the index."""
ATTRIBUTES = "assets/attributes.index"
"""The first release has none, as it kept the filters' columns in the graph."""
DISLIKES = "assets/dislikes.bin"
PAST = "_past"
"""The model's function for a user's stored past. It is no signature, so no server has it."""
_STAGING = ".staging"

Loaded = TypeVar("Loaded")


def base_path(output: str) -> str:
    return files.join(output, "serving")


def path(output: str, version: int) -> str:
    return files.join(base_path(output), str(version))


def published(output: str) -> list[int]:
    """The whole versions that towerline wrote, oldest first."""
    return sorted(n for n, names in _contents(output).items() if {MODEL, RECORD} <= names)


def newest(output: str) -> str:
    if not (versions := published(output)):
        raise UserError(f"{base_path(output)} holds no version. Run `towerline run` first.")
    return path(output, versions[-1])


def load_newest(output: str, load: Callable[[str], Loaded]) -> Loaded:
    """Calls `load` on the newest version's folder, and starts again if that is withdrawn meanwhile.

    Readers take no lock, so a run or a rollback may delete the version that one is loading.
    """
    while True:
        folder = newest(output)
        try:
            loaded = load(folder)
        except Exception:
            if files.exists(files.join(folder, MODEL)):
                raise
            continue
        # TensorFlow loads a model whose variables have gone without complaint.
        if files.exists(files.join(folder, MODEL)):
            return loaded


def next_number(output: str) -> int:
    return max(_contents(output), default=0) + 1


@contextmanager
def staging(output: str) -> Iterator[Path]:
    """A local folder in which to assemble a version. What a killed run left is cleared first."""
    local = nullcontext(files.join(output, _STAGING))
    with local if _is_local(output) else temporary.folder() as parent:
        staged = Path(parent, "new")
        clear(output)
        try:
            staged.mkdir(parents=True)
            yield staged
        finally:
            clear(output)


def publish(staged: Path, output: str, version: int) -> None:
    if _is_local(output):
        os.makedirs(base_path(output), exist_ok=True)
        staged.rename(path(output, version))
    else:
        copy(str(staged), path(output, version))


def withdraw(output: str, version: int) -> None:
    folder = path(output, version)
    if _is_local(output):
        hidden = Path(output, _STAGING, f"withdrawn-{version}")
        hidden.parent.mkdir(exist_ok=True)
        shutil.rmtree(Path(folder).rename(hidden))
    else:
        for name in reversed(_in_order(folder)):
            files.remove(files.join(folder, name))


@contextmanager
def on_local_disk(folder: str) -> Iterator[str]:
    """TensorFlow reads fewer file systems than Beam does."""
    if _is_local(folder):
        yield folder
    else:
        with temporary.folder() as local:
            copy(folder, local)
            yield local


def copy(folder: str, to: str) -> None:
    for name in _in_order(folder):
        with (
            files.reading(files.join(folder, name)) as source,
            files.writing(files.join(to, name)) as target,
        ):
            shutil.copyfileobj(source, target, 1 << 24)


def _is_local(path: str) -> bool:
    return FileSystems.get_scheme(path) is None


def _names(folder: str) -> list[str]:
    root = files.join(folder, "")
    return [path.removeprefix(root) for path in files.listing(folder)]


def _in_order(folder: str) -> list[str]:
    return sorted(_names(folder), key=lambda name: (name == MODEL, name != RECORD, name))


def _contents(output: str) -> dict[int, set[str]]:
    contents: dict[int, set[str]] = {}
    for name in _names(base_path(output)):
        if match := re.fullmatch(r"(0|[1-9][0-9]*)/(.+)", name):
            contents.setdefault(int(match[1]), set()).add(match[2])
    return contents


def clear(output: str) -> None:
    """Removes what was staged, and any version that is unfinished."""
    if _is_local(output):
        shutil.rmtree(files.join(output, _STAGING), ignore_errors=True)
    for version, names in _contents(output).items():
        # The record's name, or the temporary name under which it was being written.
        if MODEL not in names and any(Path(RECORD).name in name for name in names):
            withdraw(output, version)
