"""How a command ends badly: one message and an exit code, and a traceback only for a bug."""

import errno
import os
import re
from collections.abc import Iterator
from contextlib import contextmanager

from configs.errors import UserError
from transforms.runtime.progress import say

_FULL = (os.strerror(errno.ENOSPC), os.strerror(errno.EDQUOT))
_BAD_PATH = (errno.EACCES, errno.EROFS, errno.ENOTDIR, errno.EISDIR, errno.EEXIST)

# Google's error as it prints, "403 GET https://...", or as Beam quotes it, "Forbidden('GET ...".
_FROM_GCS = re.compile(
    r"(?:\b(?P<code>40[134]) |(?P<kind>Unauthorized|Forbidden|NotFound)\(.)"
    r"[A-Z]+ \S+/storage/v1/b/(?P<bucket>[\w.-]+)"
)
_FROM_S3 = re.compile(
    r"An error occurred \(\w+\) when calling the \w+|Unable to locate credentials"
)
# The client answers a 401 by refreshing its credentials, and then reports that failure instead.
_NO_GOOGLE_CREDENTIALS = ("Anonymous credentials cannot be refreshed", "RefreshError")
_CODES = {"Unauthorized": "401", "Forbidden": "403", "NotFound": "404"}
_GCS_ADVICE = {
    "401": "Cloud Storage found no valid credentials (401). Run "
    "`gcloud auth application-default login`, or attach a service account to this machine.",
    "403": "This account may not use {} (403). It needs the role Storage Object Viewer on a "
    "bucket with inputs, and Storage Object User on the bucket with `output`.",
    "404": "Cloud Storage did not find {}, or a file in it (404). Check the names in the config.",
}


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
    """Turns a full disk, or a path or bucket that cannot be used, into a `UserError`."""
    try:
        yield
    except UserError:
        raise
    except Exception as error:
        if plain := explained(error):
            raise plain from error
        raise


def explained(error: BaseException) -> UserError | None:
    """The error in the user's terms, or None where it is not one that a user can mend."""
    # By text, as TensorFlow, Arrow and Beam each rewrap an error and drop its type and number.
    text = "\n".join(f"{type(each).__name__}: {each}" for each in _chain(error))
    if any(words in text for words in _FULL):
        return UserError(
            "The disk is full. Free some space in the output folder's and the temporary "
            "folder's file systems, and run the same command again. "
            "Finished work is kept, and the version being served is unharmed."
        )
    if isinstance(error, OSError) and error.errno in _BAD_PATH and error.filename:
        return UserError(
            f"Cannot use {error.filename}: {error.strerror}. "
            "Choose another path, or change its permissions."
        )
    if "AWS dependencies are not installed" in text:
        return UserError("Reading from s3:// needs boto3. Run `pip install 'towerline[aws]'`.")
    if found := _FROM_S3.search(text):
        return UserError(
            f"S3 refused a request: {found[0]}. Check the bucket's name, and the credentials, "
            "region and endpoint in the AWS_* environment variables."
        )
    if found := _FROM_GCS.search(text):
        code = found["code"] or _CODES[found["kind"]]
        return UserError(_GCS_ADVICE[code].format(f"gs://{found['bucket']}"))
    if any(words in text for words in _NO_GOOGLE_CREDENTIALS):
        return UserError(_GCS_ADVICE["401"])
    return None


def _chain(error: BaseException | None) -> Iterator[BaseException]:
    while error:
        yield error
        error = error.__cause__ or error.__context__
