"""Rows whose date lies ahead of the log."""

from collections.abc import Mapping

import numpy as np

RECENT_DAYS = 28
LONG_GAP = 30  # days
FEW_ROWS = 0.05  # of a usual day


def days_ahead(rows_by_day: Mapping[int, int]) -> set[int]:
    """The last days, where they hold few rows and follow a longer gap than the log has had.

    The newest event decides the hold-outs and how far the model has learned, so these wait until
    the log reaches them.
    """
    days = np.array(sorted(rows_by_day), np.int64)
    rows = np.array([rows_by_day[day] for day in days])
    for cut in range(max(len(days) - 2 * RECENT_DAYS, 1), len(days)):
        recent = slice(max(cut - RECENT_DAYS, 0), cut)
        usual, later, gap = np.median(rows[recent]), rows[cut:].sum(), days[cut] - days[cut - 1]
        longest = np.diff(days[recent][rows[recent] >= FEW_ROWS * usual]).max(initial=1)
        few = max(usual / 2 if gap > LONG_GAP else FEW_ROWS * usual, 2)
        if gap > longest and later <= min(few, FEW_ROWS * rows[:cut].sum()):
            return set(days[cut:].tolist())
    return set()
