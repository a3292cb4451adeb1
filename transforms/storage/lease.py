"""The lock for object stores, which cannot see a process die: a claim that must be renewed.

Beam's file systems have no conditional write. So a claimant writes, waits out any rival's write,
and goes on only if it then reads its own claim back.
"""

import _thread
import threading
import time
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress

from configs.errors import OutputBusy, UserError
from transforms.runtime.progress import say
from transforms.storage import files
from transforms.storage.records import Record

TERM_SECONDS = 600.0  # Long, because native code can keep the renewing thread waiting for minutes.
RENEW_SECONDS = 10.0
SETTLE_SECONDS = 1.0


class Lease(Record):
    holder: str
    expires: float  # Seconds since the epoch.


@contextmanager
def held(path: str, output: str) -> Iterator[None]:
    _outwait(path, output)
    holder = uuid.uuid4().hex
    _claim(path, holder)
    time.sleep(SETTLE_SECONDS)
    if not _is_held_by(path, holder):
        raise OutputBusy(output)
    done, lost = threading.Event(), threading.Event()
    renewer = threading.Thread(target=_renew, args=(path, holder, done, lost), daemon=True)
    renewer.start()
    try:
        yield
    except KeyboardInterrupt:
        if not lost.is_set():
            raise
        raise UserError(
            f"Stopped: this run's lease on {output} lapsed, and another command took it over. "
            "Let that one finish."
        ) from None
    finally:
        done.set()
        renewer.join()
        if _is_held_by(path, holder):
            files.remove(path)


def _outwait(path: str, output: str) -> None:
    """Returns once nobody holds the lease. A holder that renews it is alive, and wins."""
    first = current = Lease.read(path)
    if first and first.expires > time.time():
        left = first.expires - time.time()
        say(f"{output} is leased. Waiting up to {left:.0f} s to see whether its holder is alive.")
    while current and current.expires > time.time():
        if current != first:
            raise OutputBusy(output)
        time.sleep(RENEW_SECONDS / 5)
        current = Lease.read(path)


def _renew(path: str, holder: str, done: threading.Event, lost: threading.Event) -> None:
    while not done.wait(RENEW_SECONDS):
        with suppress(Exception):  # Each store fails in its own way. The term outlasts a hiccup.
            if not _is_held_by(path, holder):
                lost.set()
                _thread.interrupt_main()
                return
            _claim(path, holder)


def _claim(path: str, holder: str) -> None:
    Lease(holder=holder, expires=time.time() + TERM_SECONDS).write(path)


def _is_held_by(path: str, holder: str) -> bool:
    current = Lease.read(path)
    return current is not None and current.holder == holder
