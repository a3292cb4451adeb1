"""Whether a day's events look like those of the days before it.

Each measure is a share of the day's events, taken against the week before. It is compared with
the worst that any recent day had. The excess, (share - worst) / (1 - worst), estimates how much of
the day would have to be foreign to explain the difference.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from pipeline.checks.dates import LONG_GAP, RECENT_DAYS

WEEK = 7  # days with events
MOST_VOLUME = 5  # times the busiest recent day
LEAST_ROOM = 0.5  # A share that is always near 1, as that of new items in news, says little.
NOISE = 3  # standard errors
FEWEST_EVENTS = 30  # Fewer say nothing about a day, and cannot move a model.


# By measure: the excess that holds a day, and the reason in words.
LIMITS = {
    "item": (0.3, "Item {name!r} gained {share:.0%} of the events"),
    "item of strangers": (0.15, "Unknown users alone gave item {name!r} {share:.0%} of the events"),
    "user": (0.2, "User {name!r} gained {share:.0%} of the events"),
    "new users": (0.5, "{share:.0%} of the events are by users not seen in the week before"),
    "new items": (0.5, "{share:.0%} of the events are on items not seen in the week before"),
    "recall of the head": (0.35, "The top items of the week before miss {share:.0%} of the events"),
    "recall of the body": (0.35, "{share:.0%} of the events are on items that were rarely chosen"),
    "columns": (0.2, "{share:.0%} of the events have a user's id as item, or an item's as user"),
}


@dataclass(frozen=True)
class Traffic:
    """A sample of one day's events. Users and items index one list of ids, and -1 is nobody."""

    day: int
    events: int
    users: np.ndarray
    items: np.ndarray


@dataclass(frozen=True)
class Measure:
    share: float
    trials: float  # how many independent observations it rests on
    top: int = -1  # the id that it is about


class RecentPast:
    """The accepted days, to which later ones are compared. Add them in order of date.

    Args:
        ids: what the users and items of each `Traffic` index.
        dates: every day that has events, held or not, in order.
    """

    def __init__(self, ids: pa.Array, dates: Sequence[int]) -> None:
        self.ids, self._dates = ids, np.array(dates)
        self.days: list[Traffic] = []
        self._measures: dict[tuple[int, int], dict[str, Measure]] = {}

    def add(self, day: Traffic) -> None:
        self.days.append(day)

    def faults(self, day: Traffic) -> list[str]:
        """Why the day should be held: one sentence for each check that it fails."""
        recent = self.days[-RECENT_DAYS:]
        if not recent:
            return []
        held = int(np.sum((self._dates > recent[-1].day) & (self._dates < day.day)))
        found = _calendar_faults(day, recent, held)
        # After held days the past is staler, so the baseline is measured across as wide a gap.
        gap = min(held, WEEK)
        earlier = range(max(len(self.days) - RECENT_DAYS + WEEK, 1 + gap), len(self.days))
        large = [at for at in earlier if self.days[at].events >= FEWEST_EVENTS]
        # The first hours of a day are uneven, so they are weighed against a usual day.
        weight = min(day.events / np.median([each.events for each in recent]), 1)
        for name, measure in measures(day, recent[-WEEK:], len(self.ids)).items():
            # Small days tell only whether it is usual for one user to make up a day.
            baseline = [self._measured(at, gap) for at in (earlier if name == "user" else large)]
            if not baseline and name not in ("item", "item of strangers", "columns"):
                continue
            limit, words = LIMITS[name]
            worst = max((each[name].share for each in baseline), default=0)
            middle = np.clip((measure.share + worst) / 2, 0, 1)
            noise = NOISE * np.sqrt(middle * (1 - middle) / measure.trials)
            excess = (measure.share - worst) / max(1 - worst, LEAST_ROOM)
            is_clear = measure.share - worst > noise and excess * day.events >= FEWEST_EVENTS
            if is_clear and excess * weight > limit:
                top = str(self.ids[measure.top])[:80] if measure.top >= 0 else ""
                said = words.format(name=top, share=measure.share)
                found.append(f"{said}, against at most {worst:.0%} on recent days.")
        return found

    def _measured(self, at: int, gap: int) -> dict[str, Measure]:
        if (at, gap) not in self._measures:
            week = self.days[max(at - gap - WEEK, 0) : at - gap]
            self._measures[at, gap] = measures(self.days[at], week, len(self.ids))
        return self._measures[at, gap]


def _calendar_faults(day: Traffic, recent: Sequence[Traffic], held: int) -> list[str]:
    """A small day is never a fault: it may still be filling, and it can teach little harm."""
    found = []
    busiest = max(each.events for each in recent)
    if day.events > MOST_VOLUME * max(busiest, 2 * FEWEST_EVENTS):
        found.append(f"It has {day.events:,} events, against at most {busiest:,} on recent days.")
    gap, longest = day.day - recent[-1].day, np.diff([each.day for each in recent]).max(initial=1)
    # By its third day in a row, the log has really moved there.
    if gap > max(LONG_GAP, 2 * longest) and held < 2:
        found.append(f"It is dated {gap:,} days after the last day with events.")
    return found


def measures(day: Traffic, week: Sequence[Traffic], size: int) -> dict[str, Measure]:
    """`size` is the number of ids."""
    users, items = (_counts(each, size) for each in (day.users, day.items))
    known_users = _counts(np.concatenate([each.users for each in week]), size)
    known_items = _counts(np.concatenate([each.items for each in week]), size)
    events = len(day.items)
    # One user's events resemble each other, so a day of few users says little.
    visitors = events**2 / (np.sum(users**2) + events - users.sum())
    # Recall before learning: of the top items that had half, or four fifths, of the week's events.
    in_order = np.sort(known_items[known_items > 0])[::-1]
    head, body = in_order[np.searchsorted(np.cumsum(in_order) / in_order.sum(), [0.5, 0.8])]
    only_users, only_items = known_items < np.sign(known_users), known_users < np.sign(known_items)
    misplaced = max(items[only_users].sum(), users[only_items].sum())
    # Breaking news draws the known users too. A bot with ever new cookies does not.
    is_stranger = np.append(known_users, 0)[day.users] == 0
    strangers, before = _counts(day.items[is_stranger], size), known_items / known_items.sum()
    expected = np.maximum((items - strangers) / max(np.sum(~is_stranger), 1), before)
    return {
        "item": _gain(items / events, before, events),
        "item of strangers": _gain(strangers / events, expected * is_stranger.mean(), events),
        "user": _gain(users / events, known_users / known_items.sum(), events),
        "new users": Measure(users[known_users == 0].sum() / events, visitors),
        "new items": Measure(items[known_items == 0].sum() / events, visitors),
        "recall of the head": Measure(items[known_items < head].sum() / events, visitors),
        "recall of the body": Measure(items[known_items < body].sum() / events, visitors),
        "columns": Measure(misplaced / events, visitors),
    }


def _counts(ids: np.ndarray, size: int) -> np.ndarray:
    return np.bincount(ids[ids >= 0], minlength=size)


def _gain(shares: np.ndarray, before: np.ndarray, events: int) -> Measure:
    top = int(np.argmax(shares - before))
    return Measure(float(shares[top] - before[top]), events, top)
