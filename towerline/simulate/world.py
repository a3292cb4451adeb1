"""The hidden tastes and popularity behind a simulated log, and the events they give rise to."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np

from towerline.simulate.scenario import Scenario

DAY = 86_400
SECONDS_APART = 20  # Between the events of a visit.


class Events(NamedTuple):
    """One day's rows, in order of time."""

    user: np.ndarray
    item: np.ndarray
    second: np.ndarray  # since the log began
    visit: np.ndarray
    chosen: np.ndarray


@dataclass(frozen=True)
class World:
    """The truth. Item i has the id `i{i}` and user u the id `u{u}`.

    Audience a owns the topics from `a * scenario.topics_each` on.
    """

    scenario: Scenario
    topic: np.ndarray  # [items]
    wanted: np.ndarray  # [items] false in the tail
    first_day: np.ndarray  # [items]
    likes: np.ndarray  # [users, 2] ascending
    activity: np.ndarray  # [users] sums to 1

    @classmethod
    def draw(cls, scenario: Scenario) -> Self:
        random = np.random.default_rng([scenario.seed, 0])
        items, users, each = scenario.items, scenario.users, scenario.topics_each
        topics = each * scenario.audiences
        founding = np.arange(items) < topics  # One item a topic is always there to be chosen.
        late = (random.random(items) < scenario.arrivals) & ~founding
        first = random.integers(each, size=users)
        pair = np.sort([first, (first + random.integers(1, each, users)) % each], axis=0).T
        activity = random.lognormal(size=users)
        return cls(
            scenario,
            topic=np.arange(items) % topics,
            wanted=(random.random(items) >= scenario.tail) | founding,
            first_day=late * random.integers(scenario.days, size=items),
            likes=pair + each * random.integers(scenario.audiences, size=(users, 1)),
            activity=activity / activity.sum(),
        )

    @property
    def item_audience(self) -> np.ndarray:
        return self.topic // self.scenario.topics_each

    @property
    def user_audience(self) -> np.ndarray:
        return self.likes[:, 0] // self.scenario.topics_each

    def popularity(self) -> Iterator[np.ndarray]:
        """Day by day, each item's weight against the other items of its topic."""
        random = np.random.default_rng([self.scenario.seed, 1])
        wanted = np.flatnonzero(self.wanted)
        weights = np.zeros(self.scenario.items)
        weights[wanted] = (random.permutation(len(wanted)) + 10.0) ** -self.scenario.skew
        for day in range(self.scenario.days):
            yield weights * (self.first_day <= day)
            moving = wanted[random.random(len(wanted)) < self.scenario.drift]
            weights[moving] = weights[random.permutation(moving)]

    def days(self) -> Iterator[Events]:
        random = np.random.default_rng([self.scenario.seed, 2])
        by_topic = np.argsort(self.topic, kind="stable")
        ends = np.arange(self.scenario.days + 1) * self.scenario.events // self.scenario.days
        for day, weights in enumerate(self.popularity()):
            rows = np.arange(ends[day + 1] - ends[day])
            opens = (random.random(len(rows)) * self.scenario.session_length < 1) | (rows == 0)
            visit = np.maximum.accumulate(rows * opens)  # The row that opened each row's visit.
            user = random.choice(self.scenario.users, len(rows), p=self.activity)[visit]
            chosen = random.random(len(rows)) >= self.scenario.skipped
            topic = np.where(chosen, self._sought(user, random)[visit], self._shunned(user, random))

            # Topic t's items share the interval [t, t + 1) in proportion to their weights.
            shares = weights / np.bincount(self.topic, weights)[self.topic]
            point = topic + random.uniform(1e-7, 1 - 1e-7, len(rows))
            item = by_topic[np.searchsorted(np.cumsum(shares[by_topic]), point)]

            began = random.integers(DAY, size=len(rows))[visit]
            second = day * DAY + np.minimum(began + SECONDS_APART * (rows - visit), DAY - 1)
            order = np.argsort(second, kind="stable")
            yield Events(*(c[order] for c in (user, item, second, visit + ends[day], chosen)))

    def _sought(self, users: np.ndarray, random: np.random.Generator) -> np.ndarray:
        """Mostly a topic that the user likes, otherwise any of their audience's."""
        each = self.scenario.topics_each
        liked = self.likes[users, random.integers(2, size=len(users))]
        wandering = liked // each * each + random.integers(each, size=len(users))
        return np.where(random.random(len(users)) < self.scenario.focus, liked, wandering)

    def _shunned(self, users: np.ndarray, random: np.random.Generator) -> np.ndarray:
        """One of their audience's topics that the user does not like."""
        each = self.scenario.topics_each
        lower, upper = self.likes[users].T
        topic = lower // each * each + random.integers(each - 2, size=len(users))
        topic += topic >= lower
        return topic + (topic >= upper)
