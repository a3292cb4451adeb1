"""`towerline run` in a process of its own, which sends itself SIGKILL at a chosen point."""

import io
import multiprocessing
import os
import re
import signal
import sys
import threading
import time
from concurrent.futures import ProcessPoolExecutor
from concurrent.futures.process import BrokenProcessPool
from contextlib import redirect_stderr
from dataclasses import dataclass
from typing import Literal

import towerline
from towerline.quiet import quiet

Unit = Literal["changes", "seconds"]
Costs = dict[str, dict[Unit, float]]
"""By stage: how many changes it made to the output folder, and how long it took."""

# Victims fork from a process that has done the imports, so that kills land in the work itself.
_FORKS = multiprocessing.get_context("forkserver")
_FORKS.set_forkserver_preload(
    [
        "towerline.stages",
        "pipeline.tables.features",
        "trainer.training.stage",
        "trainer.export.stage",
    ]
)


@dataclass(frozen=True)
class Kill:
    """So far into a stage. Counting changes finds the short gaps between two writes."""

    stage: str
    unit: Unit
    after: float


def run(config: towerline.Config, kill: Kill | None = None) -> Costs | None:
    """What the run cost, or None if it was killed."""
    with ProcessPoolExecutor(1, _FORKS) as process:
        try:
            return process.submit(_watched_run, config, kill).result()
        except BrokenProcessPool:
            return None


def _watched_run(config: towerline.Config, kill: Kill | None) -> Costs:
    watcher = _Watcher(config.output, kill)
    sys.addaudithook(watcher.audit)
    with quiet(), redirect_stderr(watcher):
        towerline.run(config)
    return watcher.costs


class _Watcher(io.TextIOBase):
    """Follows the stages by their progress lines, and the files by Python's audit events."""

    def __init__(self, output: str, kill: Kill | None) -> None:
        self.costs: Costs = {}
        self._output, self._kill = output, kill
        self._stage: str | None = None
        self._start = 0.0

    def write(self, text: str) -> int:
        if match := re.match(r"\[(\w+)\] (done in)?", text):
            self._end(match[1]) if match[2] else self._begin(match[1])
        return len(text)

    def audit(self, event: str, arguments: tuple) -> None:
        opens_to_write = event == "open" and arguments[2] & (os.O_WRONLY | os.O_RDWR)
        changes = opens_to_write or event in ("os.rename", "os.remove", "shutil.rmtree")
        if self._stage and changes and str(arguments[0]).startswith(self._output):
            cost = self.costs[self._stage]
            if self._is_due("changes") and cost["changes"] >= self._kill.after:
                _die()
            cost["changes"] += 1

    def _begin(self, stage: str) -> None:
        self._stage, self._start = stage, time.monotonic()
        self.costs[stage] = {"changes": 0, "seconds": 0}
        if self._is_due("seconds"):
            threading.Timer(self._kill.after, _die).start()

    def _end(self, stage: str) -> None:
        if self._kill and self._kill.stage == stage:
            _die()  # The stage was quicker than when it was measured.
        self.costs[stage]["seconds"] = time.monotonic() - self._start
        self._stage = None

    def _is_due(self, unit: Unit) -> bool:
        return bool(self._kill and (self._kill.stage, self._kill.unit) == (self._stage, unit))


def _die() -> None:
    os.kill(os.getpid(), signal.SIGKILL)
