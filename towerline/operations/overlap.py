"""Preprocessing in a forked process, while this one imports TensorFlow. Each takes seconds."""

import ctypes
import os
import signal
import sys
import threading
from collections.abc import Callable
from importlib import import_module

from configs.config import Config
from transforms.runtime import environment

_SET_PARENT_DEATH_SIGNAL = 1  # of Linux's prctl


def is_safe(config: Config) -> bool:
    """A fork copies no threads, and must share no connection or lease. It does share the flock."""
    is_alone = threading.active_count() == 1 and "tensorflow" not in sys.modules
    return environment.is_own_process and is_alone and "://" not in config.model_dump_json()


def beside_imports(work: Callable[[], None]) -> bool:
    """Whether the work succeeded. It dies with this process, so that no run outlives its lock."""
    sys.stdout.flush()
    parent, child = os.getpid(), os.fork()
    if not child:
        try:
            ctypes.CDLL(None).prctl(_SET_PARENT_DEATH_SIGNAL, signal.SIGKILL)
            if os.getppid() == parent:
                work()
                os._exit(0)
        finally:
            os._exit(1)
    try:
        import_module("trainer.training.stage")
        return os.waitid(os.P_PID, child, os.WEXITED | os.WNOWAIT).si_status == 0  # type: ignore[union-attr]
    finally:
        os.kill(child, signal.SIGKILL)
        os.waitpid(child, 0)
