"""Finds a setting by trying it, for an index whose inside cannot be seen."""

from collections.abc import Callable

import numpy as np

from trainer.export.index.recall import STANDARD_ERRORS, assured, standard_error

TOLERANCE = 0.04
FIRST_LOOK = 32
"""So many queries are enough to give up a setting that is far too low."""


class Trials:
    """Looks for the least value of a setting at which the queries reach a recall.

    Deep trials are dear, and recall grows with the setting. So a query that did equally well at
    the bounds found so far is not tried between them.
    """

    def __init__(
        self, recalls_at: Callable[[np.ndarray, int], np.ndarray], queries: int, target: float
    ) -> None:
        self._recalls_at, self._target = recalls_at, target
        self._below, self._above = np.zeros(queries), np.ones(queries)

    def least(self, low: int, limit: int) -> int | None:
        """Within TOLERANCE of the least, from `low` to `limit`. None if none is enough."""
        if low > limit:
            return None
        high = low
        while not self._is_enough(high):
            if high == limit:
                return None
            low, high = high + 1, min(2 * high, limit)
        while high - low > TOLERANCE * high:
            middle = (low + high) // 2
            low, high = (low, middle) if self._is_enough(middle) else (middle + 1, high)
        return high

    def _is_enough(self, value: int) -> bool:
        found, rows = self._above.copy(), np.flatnonzero(self._below < self._above)
        for some in (rows[rows < FIRST_LOOK], rows[rows >= FIRST_LOOK]):
            if len(some):
                found[some] = self._recalls_at(some, value)
            first = found[:FIRST_LOOK]
            if first.mean() + STANDARD_ERRORS * standard_error(first) < self._target:
                return False
        if assured(found) >= self._target:
            self._above = found
            return True
        self._below = found
        return False
