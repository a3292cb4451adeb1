"""The clock, the memory gauge and the table that every benchmark shares."""

import os
import resource
import statistics
import subprocess
import sys
import time
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path

_MAXRSS_PER_GB = 1e9 if sys.platform == "darwin" else 1e9 / 1024


def median_seconds(fn: Callable[[], object], repeats: int = 5, warmups: int = 0) -> float:
    """The median wall time of `repeats` calls, after `warmups` calls that are not timed."""
    seconds = []
    for _ in range(warmups + repeats):
        start = time.perf_counter()
        fn()
        seconds.append(time.perf_counter() - start)
    return statistics.median(seconds[warmups:])


def peak_gb() -> float:
    """This process's peak resident memory so far."""
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / _MAXRSS_PER_GB


def read_mb() -> float:
    """What this process, and its children that have ended, have read so far."""
    counters = dict(line.split(": ") for line in Path("/proc/self/io").read_text().splitlines())
    return int(counters["rchar"]) / 1e6


def resident_gb(pid: int) -> float:
    """What a process and its descendants hold now. One that has ended holds nothing."""
    try:
        pages = int(Path(f"/proc/{pid}/statm").read_text().split()[1])
        children = Path(f"/proc/{pid}/task/{pid}/children").read_text().split()
    except (FileNotFoundError, ProcessLookupError):
        return 0.0
    return pages * resource.getpagesize() / 1e9 + sum(map(resident_gb, map(int, children)))


def measured(command: Sequence[object]) -> tuple[float, float]:
    """Runs a command, which must succeed. Returns its wall seconds and its peak memory in GB.

    Linux starts a child's peak at its parent's, so call this from a process that holds little.
    """
    words = [str(word) for word in command]
    start = time.perf_counter()
    process = subprocess.Popen(words)
    _, status, usage = os.wait4(process.pid, 0)
    seconds = time.perf_counter() - start
    process.returncode = os.waitstatus_to_exitcode(status)
    if process.returncode:
        raise subprocess.CalledProcessError(process.returncode, words)
    return seconds, usage.ru_maxrss / _MAXRSS_PER_GB


def table(rows: Sequence[Mapping[str, object]]) -> None:
    """Prints one dict a row as a Markdown table. The keys are the headings."""
    headings = list(dict.fromkeys(key for row in rows for key in row))
    lines = [headings, *([_cell(row.get(key, "")) for key in headings] for row in rows)]
    widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
    lines.insert(1, ["-" * width for width in widths])
    for line in lines:
        print("|", " | ".join(map(str.ljust, line, widths)), "|", flush=True)


def _cell(value: object) -> str:
    if isinstance(value, float):
        return f"{value:,.0f}" if abs(value) >= 1000 else f"{value:.4g}"
    return f"{value:,}" if type(value) is int else str(value)
