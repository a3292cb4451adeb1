"""One writer at a time for an output folder. A dead writer's lock never blocks the next."""

import fcntl
import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from contextvars import ContextVar

from apache_beam.io.filesystem import FileSystem

from configs.errors import OutputBusy, UserError
from transforms.storage import files, lease, temporary, versions

NAME = ".towerline.lock"

_held: ContextVar[frozenset[str]] = ContextVar("held", default=frozenset())


@contextmanager
def locked(output: str) -> Iterator[None]:
    """Raises `OutputBusy` while another command writes to `output`. Calls may nest."""
    if output in _held.get():
        yield
        return
    _check_scheme(output)
    temporary.remove_abandoned()
    path = files.join(output, NAME)
    was_abandoned = files.exists(path)  # Or it is held, and the next line says so.
    with lease.held(path, output) if "://" in output else _kernel_lock(path, output):
        if was_abandoned:
            _clear_up(output)
        token = _held.set(_held.get() | {output})
        try:
            yield
        finally:
            _held.reset(token)


def _check_scheme(output: str) -> None:
    """TensorFlow writes the transform graph, and reads the shards, without Beam's file systems."""
    scheme, is_remote, _ = output.partition("://")
    if not is_remote or scheme == "gs":
        return
    import tensorflow as tf  # A plug-in may have added the scheme.

    known = {each.scheme() for each in FileSystem.get_all_subclasses()}
    if scheme not in known & set(tf.io.gfile.get_registered_schemes()):
        raise UserError(
            f"`output` cannot be {output}, as TensorFlow and Beam must both be able to write "
            "there. Choose a local folder or one on gs://. Inputs may also be on s3://."
        )


def _clear_up(output: str) -> None:
    """Deletes what a dead holder was writing. It may name a user who is erased later."""
    files.remove_partials(output)
    with versions.staging(output):  # Which starts and ends by clearing unfinished versions.
        pass


@contextmanager
def _kernel_lock(path: str, output: str) -> Iterator[None]:
    """The kernel frees this lock when its process dies, however it dies."""
    is_new = not os.path.isdir(output)
    os.makedirs(output, exist_ok=True)
    with open(path, "ab") as file:
        try:
            fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
            # A holder that has just left took its file along, and a lock on that guards nothing.
            is_ours = os.path.samestat(os.fstat(file.fileno()), os.stat(path))
        except (BlockingIOError, FileNotFoundError):
            is_ours = False
        if not is_ours:
            raise OutputBusy(output)
        try:
            yield
        finally:
            with suppress(OSError):
                os.remove(path)
                if is_new:
                    os.rmdir(output)  # Only if it is empty: a refused input leaves no trace.
