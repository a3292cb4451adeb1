"""`towerline run` in a process of its own, which gets SIGKILL at a chosen point."""

import os
import re
import signal
import subprocess
import sys
import threading
import time
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from subprocess import PIPE, STDOUT
from typing import Literal

from benchmarks.crashes import watched

Unit = Literal["changes", "seconds"]


@dataclass(frozen=True)
class Kill:
    """So far into a stage. Counting changes finds the short gaps between two writes."""

    stage: str
    unit: Unit
    after: float


@dataclass
class Ending:
    code: int = 0
    printed: str = ""
    has_forked: bool = False
    costs: dict[str, dict[Unit, float]] = field(default_factory=dict)
    """By stage: how many changes it made to the output folder, and how long it took."""

    @property
    def was_killed(self) -> bool:
        return self.code == -signal.SIGKILL


def run(
    arguments: Sequence[str], output: Path, temporary: Path, kill: Kill | None = None
) -> Ending:
    """Only the command's own process is killed. This returns once its children have gone too."""
    temporary.mkdir(parents=True, exist_ok=True)
    command = [sys.executable, "-m", watched.__name__, str(output)]
    command += ["run", *arguments, f"--set=output={output}"]
    environment = os.environ | {"TMPDIR": str(temporary)}
    with subprocess.Popen(
        command, stdin=PIPE, stdout=PIPE, stderr=STDOUT, env=environment, text=True
    ) as process:
        watcher = _Watcher(process, kill)
        for line in process.stdout:
            watcher.follow(line)
    watcher.ending.code = process.returncode
    return watcher.ending


class _Watcher:
    """Follows the stages by their progress lines, and allows each change until the kill is due."""

    def __init__(self, process: subprocess.Popen[str], kill: Kill | None) -> None:
        self.ending = Ending()
        self._process, self._kill = process, kill
        self._stage: str | None = None
        self._start, self._is_killed = 0.0, False

    def follow(self, line: str) -> None:
        if watched.CHANGE in line:
            self.ending.has_forked |= int(line.split()[-1]) != self._process.pid
            return self._change()
        self.ending.printed += line
        if match := re.match(r"\[(\w+)\] (done in)?", line):
            self._end(match[1]) if match[2] else self._begin(match[1])

    def _change(self) -> None:
        if self._stage:
            cost = self.ending.costs[self._stage]
            if self._is_due("changes") and cost["changes"] >= self._kill.after:
                self._die()
            cost["changes"] += 1
        if not self._is_killed:
            with suppress(BrokenPipeError):
                os.write(self._process.stdin.fileno(), b"y")

    def _begin(self, stage: str) -> None:
        self._stage, self._start = stage, time.monotonic()
        self.ending.costs[stage] = {"changes": 0, "seconds": 0}
        if self._is_due("seconds"):
            threading.Timer(self._kill.after, self._die).start()

    def _end(self, stage: str) -> None:
        if self._kill and self._kill.stage == stage:
            self._die()  # The stage was quicker than when it was measured.
        self.ending.costs[stage]["seconds"] = time.monotonic() - self._start
        self._stage = None

    def _is_due(self, unit: Unit) -> bool:
        return bool(self._kill and (self._kill.stage, self._kill.unit) == (self._stage, unit))

    def _die(self) -> None:
        self._is_killed = True
        self._process.kill()
