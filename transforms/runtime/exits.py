"""How a command ends badly: one message and an exit code, and a traceback only for a bug."""

import errno
import os
from collections.abc import Iterator
from contextlib import contextmanager

from configs.errors import UserError
from transforms.runtime.progress import say

_FULL = (os.strerror(errno.ENOSPC), os.strerror(errno.EDQUOT))
_BAD_PATH = (errno.EACCES, errno.EROFS, errno.ENOTDIR, errno.EISDIR, errno.EEXIST)


@contextmanager
def plain_errors() -> Iterator[None]:
    """For the top of a program: prints a `UserError` and exits with its code."""
    try:
        with storage_errors():
            yield
    except UserError as error:
        say(f"Error: {error}")
        raise SystemExit(error.exit_code) from None
    except KeyboardInterrupt:
        say("Interrupted. The same command carries on from the last finished step.")
        raise SystemExit(130) from None


@contextmanager
def storage_errors() -> Iterator[None]:
    """Turns a full disk, or a path that cannot be used, into a `UserError`."""
    try:
        yield
    except UserError:
        raise
    except Exception as error:
        if _is_disk_full(error):
            raise UserError(
                "The disk is full. Free some space in the output folder's and the temporary "
                "folder's file systems, and run the same command again. "
                "Finished work is kept, and the version being served is unharmed."
            ) from error
        if isinstance(error, OSError) and error.errno in _BAD_PATH and error.filename:
            raise UserError(
                f"Cannot use {error.filename}: {error.strerror}. "
                "Choose another path, or change its permissions."
            ) from error
        raise


def _is_disk_full(error: BaseException | None) -> bool:
    """By its text, as TensorFlow, Arrow and Beam each rewrap the error and drop its number."""
    while error:
        if any(text in str(error) for text in _FULL):
            return True
        error = error.__cause__ or error.__context__
    return False
