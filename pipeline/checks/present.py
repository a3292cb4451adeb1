"""The log's one present. Later rows wait outside the data set until the log reaches them.

The hold-outs, trend, training and the gate all end where the data set does, so this decides for
them all. Times are microseconds, and days are numbered from 1970-01-01.
"""

from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from configs.errors import UserError
from pipeline.checks.dates import (
    FEW_ROWS,
    FEWEST_EVENTS,
    FORTNIGHT,
    LONG_WEEKEND,
    Calendar,
    RowsByDay,
)
from transforms.reading import day_of
from transforms.storage.events import Totals, added_up, rows_by_day
from transforms.storage.manifest import Manifest, day_name

MINUTE, HOUR = 60 * 10**6, 3600 * 10**6
_USUAL_DAYS = 7  # that show how long the log usually falls silent
_SPARSE = 36 * HOUR  # Where silences are usually longer, only whole days are judged.
_FEWEST_TO_HOLD = 100  # rows
_LONG_AGO = -(2**55)

ReadTimes = Callable[[list[int]], Iterable[pa.Table]]
"""Gives the `day`, `time` and `key` of these days' rows, in pieces."""


@dataclass(frozen=True)
class Present:
    """How far the log has come.

    Attributes:
        time: of the newest row that does not wait. None in a log without times.
        certain_day: the day from which retention may count back.
        waiting: the later rows.
        waiting_until: the first time at which the clock reaches one of them.
        doubts: why whole days wait, for those so large and so far ahead that they are held.
    """

    time: int | None = None
    certain_day: int = 0
    waiting: Totals = field(default_factory=dict)
    waiting_until: int | None = None
    doubts: dict[int, str] = field(default_factory=dict)

    def first_day_kept(self, passed: Totals, base: Manifest, retention: int) -> int:
        """Only days that `passed` make others expire, and a new doubt brings none back."""
        certain = max((day for day in passed if day <= self.certain_day), default=min(passed))
        return max(certain + 1 - retention, min(base.expired_before, max(passed) + 1 - retention))


@dataclass(frozen=True)
class Clock:
    """The machine's time, and where the log's days end."""

    time: int
    timezone: str

    def day(self, time: int | None = None) -> int:
        """The day of a time, or today."""
        return int(day_of(np.array([self.time if time is None else time]), self.timezone)[0])


def find_present(
    totals: Totals, files: Sequence[RowsByDay], read: ReadTimes, base: Manifest, clock: Clock
) -> Present:
    """`totals` counts the rows in use, `files` those of each file, and `base` is the last run's."""
    rows, today = rows_by_day(totals), clock.day()
    if min(rows) > today:
        raise _all_ahead(rows, today)
    reached = _reached(rows, base, clock)
    last_day, certain_day = _last_days(rows, files, clock.day(reached), base, clock)

    calendar = Calendar(_up_to(last_day, rows), files, today)
    start = np.searchsorted(calendar.days, calendar.first_of_few())
    days = calendar.days[max(start - _USUAL_DAYS, 0) :].tolist()
    minutes = _minutes(read(days + [day for day in rows if day >= today][:2]), clock.time)
    day, first, last = (minutes[name].to_numpy() for name in ("day", "time_min", "time_max"))
    possible = (day <= last_day) & (last <= clock.time)
    if not possible.any():
        raise _all_ahead(rows, today)
    time = _before_silence(minutes.filter(possible), calendar)
    time = int(last[possible & (first <= reached)].max(initial=time))

    later = minutes.filter((first > time) & (day <= last_day)).to_pylist()
    waiting = added_up(
        [{day: total for day, total in totals.items() if day > last_day}]
        + [{each["day"]: (each["key_count"], each["key_sum"])} for each in later]
    )
    future = first[first > clock.time]
    until = int(future.min()) if len(future) else None
    large = max(calendar.usual_rows(last_day) / 2, _FEWEST_TO_HOLD)
    doubts = {
        day: _doubt(day, clock.day(time), today)
        for day, count in rows.items()
        if day > min(last_day + FORTNIGHT, today + 1)  # A time zone can put rows in tomorrow.
        and count >= large
        and day_name(day) not in base.accepted
    }
    return Present(time, min(certain_day, clock.day(time)), waiting, until, doubts)


def _reached(rows: RowsByDay, base: Manifest, clock: Clock) -> int:
    """The time up to which an earlier run, or a person, has let the rows in."""
    time = base.present if base.present and clock.day(base.present) in rows else _LONG_AGO
    later = range(clock.day(time) + 1, clock.day() + 1)
    accepted = [day for day in rows if day in later and day_name(day) in base.accepted]
    if accepted:
        minutes = 24 * HOUR * accepted[-1] + np.arange(0, 48 * HOUR, MINUTE)
        time = int(minutes[day_of(minutes, clock.timezone) <= accepted[-1]][-1]) + MINUTE - 1
    return time


def _last_days(
    rows: RowsByDay, files: Sequence[RowsByDay], reached: int, base: Manifest, clock: Clock
) -> tuple[int, int]:
    """The log's last day, and the last that is beyond doubt."""
    today, known = clock.day(), _rows_known(base, rows, clock.time)
    # A waiting day counts only once new rows arrive on or after it, however near the log comes.
    waits = {day for day in base.waiting if day > reached and rows.get(day, 0) <= known[day]}
    counting = [day for day in rows if day <= today and day not in waits] or [min(rows)]
    calendar = Calendar(_up_to(counting[-1], rows), files, today)
    last = max(calendar.last_day(reached), reached)
    last = max((day for day in counting if day <= last), default=counting[0])

    certain = Calendar(_up_to(last, rows), files, today).certain_day()
    full = max(FEW_ROWS * calendar.usual_rows(certain), FEWEST_EVENTS)
    grown = [day for day in counting if day <= last and rows[day] > max(known[day], full)]
    newest = max(grown, default=last)
    later = [day for day in rows if newest + 1 < day <= last]
    is_put_right = later and later[0] - newest > LONG_WEEKEND and newest >= certain
    has_past = not base.days or any(known[day] for day in rows if day < newest)
    if is_put_right and has_past and not known[newest] and day_name(later[0]) not in base.accepted:
        # New days follow known ones from before the gap, so those after the gap were misdated.
        last = newest + (newest + 1 in rows)
    # Retention counts back from days that just arrived, never from ones that had been waiting.
    return last, min(certain, newest)


def _up_to(last: int, rows: RowsByDay) -> RowsByDay:
    return {day: count for day, count in rows.items() if day <= last}


def _rows_known(base: Manifest, days: Iterable[int], clock: int) -> Counter[int]:
    """What the last run saw of each day. Rows that the clock has since reached count as new."""
    held = {each.name: each.rows for each in base.held}
    known = Counter({day.number: day.rows for day in base.days})
    for day in set(days) - known.keys() - base.waiting.keys():
        known[day] = held.get(day_name(day), 0)
    is_due = base.waiting_until is not None and base.waiting_until <= clock
    return known if is_due else known + Counter(base.waiting)


def _minutes(tables: Iterable[pa.Table], clock: int) -> pa.Table:
    """The count, hash, first and last time of each minute's rows, in order. The clock cuts one."""
    keys = ["day", "minute", "is_future"]
    measures = [("key", "count"), ("key", "sum"), ("time", "min"), ("time", "max")]
    parts = [
        rows.append_column("minute", pc.divide(rows["time"], MINUTE))
        .append_column("is_future", pc.greater(rows["time"], clock))
        .group_by(keys, use_threads=False)
        .aggregate(measures)
        for rows in tables
    ]
    merges = {"key_count": "sum", "key_sum": "sum", "time_min": "min", "time_max": "max"}
    merged = pa.concat_tables(parts).group_by(keys, use_threads=False).aggregate([*merges.items()])
    return merged.rename_columns({f"{n}_{how}": n for n, how in merges.items()}).sort_by("time_min")


def _before_silence(minutes: pa.Table, calendar: Calendar) -> int:
    """The newest time, passing over a last few rows that follow an unusually long silence."""
    day, count, first, last = (
        minutes[name].to_numpy() for name in ("day", "key_count", "time_min", "time_max")
    )
    silence, later = first[1:] - last[:-1], (count.sum() - np.cumsum(count))[:-1]
    is_few = later <= FEW_ROWS * calendar.usual_rows(calendar.first_of_few())
    longest = [silence[~is_few & (day[1:] == each)].max() for each in np.unique(day[1:][~is_few])]
    usual = np.quantile(longest, 0.75) if longest else 0
    if usual > _SPARSE:
        return int(last[-1])
    is_ahead = is_few & (silence > usual + np.clip(usual, HOUR, 4 * HOUR))
    return int(last[np.argmax(is_ahead) if is_ahead.any() else -1])


def _doubt(day: int, last_day: int, today: int) -> str:
    if day > today:
        return "It is dated after this machine's clock, and waits for it."
    return (
        f"It is dated {day - last_day:,} days after the rest of the log. "
        "It comes in by itself if the log goes on from there."
    )


def _all_ahead(rows: RowsByDay, today: int) -> UserError:
    return UserError(
        f"Every event is dated after this machine's clock: the log begins on {day_name(min(rows))}"
        f", and today is {day_name(today)}. Check the clock, `log.time` and `log.timezone`."
    )
