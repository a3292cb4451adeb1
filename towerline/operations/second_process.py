"""One call in a second process, which has a core to itself while this one imports or traces."""

import ctypes
import multiprocessing
import os
import signal
import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from multiprocessing.connection import Connection
from types import ModuleType
from typing import Any, Literal

from configs.config import Config
from transforms.runtime import environment

_SET_PARENT_DEATH_SIGNAL = 1  # of Linux's prctl


class SecondProcess:
    """The answer comes through a pipe, as a launcher that ignores SIGCHLD hides exit codes."""

    def __init__(self, pipe: Connection) -> None:
        self._pipe = pipe

    def begin(self) -> None:
        with suppress(OSError):
            self._pipe.send(None)

    def result(self, otherwise: Callable[[], Any]) -> Any:
        """Waits for the call. If that failed, making it again in this process shows why."""
        with suppress(EOFError, OSError):
            return self._pipe.recv()
        return otherwise()


def can_fork(config: Config) -> bool:
    """A fork copies no threads, and must share no connection or lease. It does share the flock."""
    is_alone = threading.active_count() == 1 and "tensorflow" not in sys.modules
    is_local = "://" not in config.model_dump_json()
    return sys.platform == "linux" and environment.is_own_process and is_alone and is_local


@contextmanager
def started(
    call: Callable[[], Any], method: Literal["fork", "spawn"], niceness: int = 0
) -> Iterator[SecondProcess]:
    """A process that does its imports, and then waits for `begin`. It ends with the block."""
    ours, theirs = multiprocessing.Pipe()
    context: Any = multiprocessing.get_context(method)
    process = context.Process(target=_answer, args=(call, theirs, os.getpid()))
    with theirs, _hidden_script():
        process.start()
    try:
        with suppress(ProcessLookupError):
            os.setpriority(os.PRIO_PROCESS, process.pid, os.nice(0) + niceness)
        yield SecondProcess(ours)
    finally:
        process.kill()
        process.join()
        ours.close()


def _answer(call: Callable[[], Any], pipe: Connection, parent: int) -> None:
    """It dies with its parent, so that no run outlives its lock."""
    with suppress(BaseException):
        if sys.platform == "linux":
            ctypes.CDLL(None).prctl(_SET_PARENT_DEATH_SIGNAL, signal.SIGKILL)
        if os.getppid() == parent:
            environment.own_process()
            pipe.recv()
            pipe.send(call())


@contextmanager
def _hidden_script() -> Iterator[None]:
    """A spawned Python would run the user's script again, and import from the working folder."""
    script, safe_path = sys.modules["__main__"], os.environ.get("PYTHONSAFEPATH", "")
    sys.modules["__main__"], os.environ["PYTHONSAFEPATH"] = ModuleType("__main__"), "1"
    try:
        yield
    finally:
        sys.modules["__main__"], os.environ["PYTHONSAFEPATH"] = script, safe_path
