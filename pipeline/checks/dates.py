"""Which day the log has reached, going by how many rows each day and each file has.

A file that is dated ahead looks just like a log that resumes after a pause. Only what comes next
tells them apart, so the days after a break count once further days and files confirm them.
"""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass

import numpy as np

RECENT_DAYS = 28
FEW_ROWS = 0.1  # of a usual day
FEWEST_EVENTS = 30  # Fewer say nothing about a day, and cannot move a model.
LASTING = 3  # days with events, after which a change is real
LONG_WEEKEND, LONG_PAUSE, FORTNIGHT = 4, 30, 14  # days
DELIVERY = 2  # days by which a live log may trail the clock
_MOST_MISDATED = 4  # separate stretches of days

RowsByDay = Mapping[int, int]


@dataclass(frozen=True)
class Break:
    """A day after which the next full day, one with more than a few rows, is late or missing."""

    day: int
    pause: int  # the longest gap between two full days that is still normal
    stretches: list[np.ndarray]  # the later full days, cut at each longer pause
    later_files: int  # that have most of their rows after the day
    is_one_file: bool  # whether a file has full days before it, and goes on after it

    @property
    def is_corroborated(self) -> bool:
        """Whether it would take more than one misdated file to explain the later days."""
        return self.later_files > 1 or self.is_one_file


class Calendar:
    """The days that have rows, up to `today` on the machine's clock."""

    def __init__(self, rows_by_day: RowsByDay, files: Sequence[RowsByDay], today: int) -> None:
        self.days = np.array(sorted(day for day in rows_by_day if day <= today))
        self.rows = np.array([rows_by_day[day] for day in self.days])
        self.today = today
        # Skip the last day's worth of rows: a few misdated ones may be spread over many days.
        large_day = np.quantile(self.rows, 0.5, weights=self.rows, method="inverted_cdf")
        strewn = int(np.searchsorted(np.cumsum(self.rows[::-1]), large_day))
        self._recent = range(max(len(self.days) - strewn - 2 * RECENT_DAYS, 0), len(self.days))
        first = self.days[self._recent[0]]
        # Copies of a file count as one.
        self._files = {tuple(sorted(file.items())) for file in files if file and max(file) >= first}

    def usual_rows(self, day: int) -> float:
        """Of a day, in the four weeks up to this one."""
        return float(np.median(self.rows[self.days <= day][-RECENT_DAYS:]))

    def last_day(self, reached: int) -> int:
        """The last day whose date is believed. An earlier run believed the day `reached`."""
        for found in self._breaks():
            following = int(self.days[self.days > found.day][0])
            goes_on = following - found.day <= found.pause
            is_live = found.later_files >= LASTING and self._is_live(self.days)
            if (goes_on and found.is_corroborated) or (is_live and not found.stretches):
                continue  # Traffic has fallen to a trickle.
            if len(found.stretches) > _MOST_MISDATED and found.is_corroborated:
                continue  # Pauses have become usual.
            if not any(self._resumes(found, stretch, reached) for stretch in found.stretches):
                return following if goes_on else found.day
        return int(self.days[-1])

    def certain_day(self) -> int:
        """The last full day that is beyond doubt. Unlike waiting, deleting cannot be undone."""
        for found in self._breaks():
            if not any(self._is_certain(found, stretch) for stretch in found.stretches):
                return found.day
        return int(self.days[-1])

    def first_of_few(self) -> int:
        """The first day after which only a few rows follow."""
        later = self.rows.sum() - np.cumsum(self.rows)
        days = ((int(self.days[at]), later[at]) for at in self._recent)
        return next(day for day, rows in days if rows <= FEW_ROWS * self.usual_rows(day))

    def _resumes(self, found: Break, stretch: np.ndarray, reached: int) -> bool:
        gap, rows = stretch[0] - found.day, self.rows[np.isin(self.days, stretch)].sum()
        return bool(
            gap <= (LONG_PAUSE if self._is_live(stretch) else found.pause)
            or stretch[0] <= reached <= stretch[-1]
            or len(stretch) >= (LASTING if found.is_corroborated else FORTNIGHT)
            or rows > LASTING * self.rows[self.days <= found.day].sum()  # What came before is thin.
        )

    def _is_certain(self, found: Break, stretch: np.ndarray) -> bool:
        """The longer the gap, the more days must follow it, unless they reach the clock."""
        gap = 0 if self._is_live(stretch) else stretch[0] - found.day
        return found.is_corroborated and len(stretch) >= np.clip(gap, LASTING, FORTNIGHT)

    def _is_live(self, stretch: np.ndarray) -> bool:
        return bool(stretch[-1] >= self.today - DELIVERY)

    def _breaks(self) -> Iterator[Break]:
        """Oldest first."""
        for at in self._recent[:-1]:
            day = int(self.days[at])
            few = FEW_ROWS * self.usual_rows(day)
            usual_gap = self._usual_gap(at)
            full = self.days[(self.days > day) & (self.rows > few)]
            if len(full) and full[0] - day <= usual_gap:
                continue
            is_sparse = usual_gap > 1 and self.usual_rows(day) < FEWEST_EVENTS
            pause = max(2 * usual_gap, LONG_PAUSE if is_sparse else LONG_WEEKEND)
            stretches = np.split(full, np.flatnonzero(np.diff(full) > pause) + 1)
            yield Break(day, pause, stretches if len(full) else [], *self._file_evidence(day, few))

    def _usual_gap(self, at: int) -> int:
        """A long one among the recent gaps. At the log's start, the shorter of its first two."""
        if at >= 2:
            gaps = np.diff(self.days[: at + 1][-2 * RECENT_DAYS :])
            return int(np.quantile(gaps, 0.9, method="lower"))
        return int(np.diff(self.days[:3]).min()) if len(self.days) > 2 else 1

    def _file_evidence(self, day: int, few: float) -> tuple[int, bool]:
        later_files, is_one_file = 0, False
        for file in self._files:
            days, rows = np.array(file).T
            later_files += rows[days > day].sum() > rows.sum() / 2
            is_one_file |= days[-1] > day and np.sum(rows[days <= day] > few) >= LASTING
        return int(later_files), bool(is_one_file)
