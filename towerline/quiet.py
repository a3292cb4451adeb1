"""Keeps the libraries' chatter off the terminal."""

import faulthandler
import logging
import os
import sys
import warnings
from collections.abc import Iterator
from contextlib import contextmanager, redirect_stderr


@contextmanager
def quiet() -> Iterator[None]:
    """Hides warnings and native logs. Python's stderr, errors and crashes still show.

    TensorFlow and ScaNN each link their own copies of Abseil's logger, which write to descriptor 2
    before any setting is read. So that descriptor is muted, and `sys.stderr` gets a copy of it.
    """
    sys.stderr.flush()
    terminal = os.dup(2)
    # Left open: log handlers made in the meantime keep writing to it.
    stream = os.fdopen(terminal, "w", buffering=1, errors="backslashreplace", closefd=False)
    faulthandler.enable(terminal)
    with open(os.devnull, "wb") as nowhere:
        os.dup2(nowhere.fileno(), 2)
    logging.disable(logging.WARNING)
    try:
        with redirect_stderr(stream), warnings.catch_warnings(action="ignore"):
            yield
    finally:
        logging.disable(logging.NOTSET)
        os.dup2(terminal, 2)
