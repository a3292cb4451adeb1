"""What is measured of a day: shares of its events, taken against a week of its neighbours."""

from dataclasses import dataclass
from functools import cached_property, lru_cache

import numpy as np
import pyarrow as pa

from pipeline.checks.dates import FEWEST_EVENTS


@dataclass(frozen=True, eq=False)
class Traffic:
    """A sample of one day's events. Users and items index one list of ids, and -1 is nobody."""

    day: int
    events: int
    users: np.ndarray
    items: np.ndarray

    @property
    def is_large(self) -> bool:
        return self.events >= FEWEST_EVENTS

    @cached_property
    def top_counts(self) -> np.ndarray:
        """The sampled events of the busiest user, and of the busiest item."""
        return np.array([_counts(ids).max(initial=0) for ids in (self.users, self.items)])

    @cached_property
    def visitors(self) -> float:
        """As many equally busy users would say as much. One user's events resemble each other."""
        counts = _counts(self.users)
        return float(len(self.users) ** 2 / (counts @ counts + np.sum(self.users < 0)))


@dataclass(frozen=True)
class Measure:
    share: float
    trials: float  # how many independent observations it rests on
    top: int = -1  # the id that it is about
    is_sharper: bool = True  # whether that id has a far larger share than top ids usually have


@lru_cache(128)  # Each day is a neighbour of many others.
def measures(day: Traffic, week: tuple[Traffic, ...]) -> dict[str, Measure]:
    columns = [day.users, day.items]
    columns += [np.concatenate([each.users for each in week])]
    columns += [np.concatenate([each.items for each in week])]
    # Numbered afresh, so that the work follows the sample and not the number of ids.
    encoded = pa.array(np.concatenate(columns)).dictionary_encode()
    ids, numbers = encoded.dictionary.to_numpy(), encoded.indices.to_numpy().astype(np.intp)
    columns = np.split(numbers, np.cumsum([len(column) for column in columns[:-1]]))
    users, items, known_users, known_items = (
        np.bincount(column, minlength=len(ids)) * (ids >= 0) for column in columns
    )
    events, known_events, visitors = len(day.items), len(columns[3]), day.visitors
    # Recall before learning: of the top items that had half, or four fifths, of the week's events.
    in_order = np.sort(known_items[known_items > 0])[::-1]
    head, body = in_order[np.searchsorted(np.cumsum(in_order) / known_events, [0.5, 0.8])]
    # Breaking news draws the known users too. A bot with ever new cookies does not.
    is_stranger = _by_strangers(columns, nobody=ids < 0)
    strangers = np.bincount(columns[1][is_stranger], minlength=len(ids))
    before, stranger_events = known_items / known_events, int(is_stranger.sum())
    expected = np.maximum((items - strangers) / max(events - stranger_events, 1), before)
    top_user, top_item = np.sum([each.top_counts for each in week], axis=0) / known_events

    def gain(counts: np.ndarray, expected: np.ndarray, usual_top: float) -> Measure:
        gains = counts / events - expected
        top = int(np.argmax(gains))
        is_sharper = counts[top] / events > 1.5 * usual_top
        return Measure(float(gains[top]), events, int(ids[top]), is_sharper)

    return {
        "item": gain(items, before, top_item),
        "item of strangers": gain(strangers, expected * stranger_events / events, top_item),
        "user": gain(users, known_users / known_events, top_user),
        "new users": Measure(users @ (known_users == 0) / events, visitors),
        "new items": Measure(items @ (known_items == 0) / events, visitors),
        "recall of the head": Measure(items @ (known_items < head) / events, visitors),
        "recall of the body": Measure(items @ (known_items < body) / events, visitors),
        "columns": Measure(_swapped(users, items, known_users, known_items) / events, visitors),
    }


def _by_strangers(columns: list[np.ndarray], nobody: np.ndarray) -> np.ndarray:
    """Whether each event's user had no other item in the week, as a bot that returns has not."""
    users, items, week_users, week_items = columns
    unknown, several = -1, -2
    had = np.full(len(nobody), unknown)
    had[week_users] = week_items
    had[week_users[had[week_users] != week_items]] = several
    had[nobody] = unknown
    return (had[users] == unknown) | (had[users] == items)


def _counts(ids: np.ndarray) -> np.ndarray:
    return np.unique(ids[ids >= 0], return_counts=True)[1]


def _swapped(
    users: np.ndarray, items: np.ndarray, known_users: np.ndarray, known_items: np.ndarray
) -> float:
    """How many events have their ids in each other's column. The arguments are counts by id.

    Where users and items are both small integers, many an id is misplaced by chance. So what
    counts is how many more are misplaced than well placed.
    """
    is_user, is_item = known_users > 2 * known_items, known_items > 2 * known_users
    misplaced = users @ is_item, items @ is_user
    surplus = (sum(misplaced) - users @ is_user - items @ is_item) / 2
    ids_overlap = known_users @ known_items > 0
    return float(max(surplus, 0 if ids_overlap else min(misplaced)))
