"""The few timings that a version's record holds."""

import statistics
import time
from collections.abc import Callable, Iterable
from itertools import islice
from typing import TypeVar

CALLS = 30
SECONDS = 0.05

T = TypeVar("T")


def median_ms(function: Callable[[T], object], arguments: Iterable[T]) -> float:
    """Of calls on the first few arguments. A slow function is called only three times."""
    seconds: list[float] = []
    for argument in islice(arguments, CALLS):
        start = time.perf_counter()
        function(argument)
        seconds.append(time.perf_counter() - start)
        if len(seconds) > 3 and sum(seconds[1:]) > SECONDS:
            break
    return 1000 * statistics.median(seconds[1:] or seconds)  # The first call prepares the graph.
