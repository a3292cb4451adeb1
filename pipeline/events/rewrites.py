"""Raw files that have changed: whether lost rows were corrected, and where a moved file now is.

A file says what is true for the period in which it agrees with its last version. Rows that it
lacks within that period are superseded. Those before it have rolled off, and those after it may
still be on their way. In doubt a row stays in use, and no verdict deletes one.
"""

from collections import defaultdict
from collections.abc import Callable, Collection, Iterable
from dataclasses import dataclass, replace

import numpy as np

from transforms.hashing import numbered
from transforms.storage.events import Source

SHARED, SUPERSEDED, EARLIER, UNFINISHED = range(4)
SUBSTANTIAL = 0.1  # of a usual day: fewer rows than this may be late or wrongly dated
_CHANCE = 0.001


@dataclass(frozen=True)
class FileVersion:
    """The rows of one version of a file."""

    day: np.ndarray
    time: np.ndarray
    key: np.ndarray


def fates(
    old: FileVersion,
    new: FileVersion,
    usual: float,
    strays: Collection[int],
    has_moved_on: bool,
    only_times_differ: Callable[[], bool],
) -> np.ndarray:
    """What becomes of each old row.

    Args:
        old: the version that is stored.
        new: the version that was read just now.
        usual: the rows of one of the file's full days.
        strays: days such as 1970-01-01, which say nothing about the file's period.
        has_moved_on: whether rows have rolled off this file before.
        only_times_differ: whether both versions hold the same users with the same items.
    """
    old_keys, new_keys = numbered(old.key), numbered(new.key)
    shared = np.isin(old_keys, new_keys, assume_unique=True)
    fate = np.where(shared, SHARED, SUPERSEDED)
    if shared.all():
        return fate
    dated = ~np.isin(new.day, list(strays))
    added = dated & ~np.isin(new_keys, old_keys, assume_unique=True)
    full_days = np.setdiff1d(_substantial(old.day, usual), list(strays))
    anchors = shared & np.isin(old.day, full_days)
    tail = (old.time > new.time[dated].max(initial=new.time.min())) & ~np.isin(
        old.day, list(strays)
    )

    start = None
    if anchors.any():
        has_next_day = np.any(new.day[added] > old.day[anchors].max())
        ends_alike = not has_next_day and tail.mean() < SUBSTANTIAL
        start = _agreement(old, anchors, usual, usual if ends_alike else np.inf)
    if start is None:
        if not only_times_differ():
            fate[~shared & ~_restated(old, new)] = EARLIER
    else:
        goes_on = bool(np.any(new.time[added] > old.time[anchors].max()))
        # A window can begin within an instant. One row alone is rather a line that was cut short.
        lead = ~shared & (old.time <= start)
        lead &= (old.time < start) | (goes_on and lead.sum() > 1)
        is_window = has_moved_on and len(full_days) > 1
        rolled = _rolled_off(old, shared, lead, start, new.time[added], usual, goes_on, is_window)
        if rolled:
            fate[lead] = EARLIER
        if rolled or len(_substantial(old.day[tail], usual)) > 1:
            fate[tail] = UNFINISHED
    # Copies of a row count within one source only, so they stay together.
    fate[np.isin(old.key, old.key[fate == EARLIER])] = EARLIER
    return fate


def _substantial(day: np.ndarray, usual: float) -> np.ndarray:
    days, rows = np.unique(day, return_counts=True)
    return days[rows >= SUBSTANTIAL * usual]


def _agreement(old: FileVersion, shared: np.ndarray, usual: float, enough: float) -> int | None:
    """The first time from which the new version holds most of the rest of that day.

    A day that was mended may have been mostly junk, so half of `enough` rows count as most.
    """
    for day in _substantial(old.day[shared], usual):
        own = old.day == day
        start = old.time[own & shared].min()
        if np.sum(own & shared) > min(np.sum(own & (old.time >= start)), enough) / 2:
            return int(start)
    return None


def _rolled_off(
    old: FileVersion,
    shared: np.ndarray,
    lead: np.ndarray,
    start: int,
    added_times: np.ndarray,
    usual: float,
    goes_on: bool,
    is_window: bool,
) -> bool:
    """Whether the missing rows before the agreement left because the file's period moved."""
    if not lead.any():
        return False
    in_their_place = (added_times >= old.time[lead].min()) & (added_times <= start)
    if in_their_place.sum() > lead.sum() / 2:
        return False
    corrected_later = np.mean(~shared[~lead & (old.time >= start)])
    first_day = old.day[old.time == start][0]
    if np.any(_substantial(old.day[lead], usual) < first_day):
        return True
    return bool((goes_on or is_window) and corrected_later ** lead.sum() < _CHANCE)


def _restated(old: FileVersion, new: FileVersion) -> np.ndarray:
    """For versions that hardly share a row: the old days, if both are of one period and size."""
    first, last = np.quantile(old.time, [0.05, 0.95], method="nearest")
    inside = np.sum((new.time >= first) & (new.time <= last))
    has_times = bool(old.time.any())  # Without them, a file of other rows is another batch.
    is_same_period = has_times and inside > max(len(old.time), len(new.time)) / 2
    return np.isin(old.day, new.day) & is_same_period


def moved(sources: list[Source], paths: set[str]) -> list[Source]:
    """Gives each source whose file is not among `paths` the one new path that ends like its own.

    A later rewrite of the file then still corrects it.
    """
    known = {source.path for source in sources}
    gone, new = known - paths, paths - known
    found: dict[str, str] = {}
    for depth in range(max((path.count("/") for path in gone), default=0), 0, -1):
        was, now = (
            _by_ending(gone - found.keys(), depth),
            _by_ending(new - {*found.values()}, depth),
        )
        found |= {was[end][0]: now[end][0] for end in was if len(was[end]) == len(now[end]) == 1}
    return [replace(source, path=found.get(source.path, source.path)) for source in sources]


def _by_ending(paths: Iterable[str], depth: int) -> dict[tuple[str, ...], list[str]]:
    grouped = defaultdict(list)
    for path in paths:
        grouped[tuple(path.split("/")[-depth:])].append(path)
    return grouped
