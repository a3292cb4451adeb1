"""Temporary folders that a killed process cannot leave behind for good. They may name users."""

import fcntl
import os
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

_PREFIX = "towerline-scratch-"


@contextmanager
def folder() -> Iterator[str]:
    """Like `tempfile.TemporaryDirectory`. It is locked for as long as its process lives."""
    made = Path(tempfile.mkdtemp())
    with _locked(made):  # Only then does it get the name by which `remove_abandoned` finds it.
        path = made.rename(made.with_name(_PREFIX + made.name))
        try:
            yield str(path)
        finally:
            shutil.rmtree(path, ignore_errors=True)


@contextmanager
def for_the_command() -> Iterator[None]:
    """Gathers in one such folder what the libraries and child processes take for temporary."""
    with ExitStack() as stack:
        with suppress(OSError):  # A server may have nowhere to write, and no need to.
            remove_abandoned()
            path = stack.enter_context(folder())
            stack.callback(_use, tempfile.gettempdir())
            _use(path)
        yield


def remove_abandoned() -> None:
    for path in Path(tempfile.gettempdir()).glob(f"{_PREFIX}*"):
        with suppress(OSError), _locked(path):  # It fails for one in use, or another account's.
            shutil.rmtree(path)


def _use(path: str) -> None:
    tempfile.tempdir = os.environ["TMPDIR"] = path


@contextmanager
def _locked(path: Path) -> Iterator[None]:
    descriptor = os.open(path, os.O_RDONLY)
    try:
        fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
        yield
    finally:
        os.close(descriptor)
