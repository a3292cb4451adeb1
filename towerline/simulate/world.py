"""The hidden tastes and popularity behind a simulated log, and the events they give rise to."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np

from towerline.simulate.habits import Funnel, RecentItems, fading_items
from towerline.simulate.scenario import Scenario

HOUR, DAY = 3_600, 86_400
SECONDS_APART = 20  # Between the events of a visit.


class SimulatedDay(NamedTuple):
    """One day's rows, in order of time."""

    user: np.ndarray
    item: np.ndarray
    second: np.ndarray  # since the log began
    visit: np.ndarray
    chosen: np.ndarray
    purchase: np.ndarray


@dataclass(frozen=True)
class World:
    """The truth. Item i has the id `i{i}` and user u the id `u{u}`.

    Audience a owns the topics from `a * scenario.topics_each` on.
    """

    scenario: Scenario
    topic: np.ndarray  # [items]
    wanted: np.ndarray  # [items] false in the tail
    published: np.ndarray  # [items] seconds since the log began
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
        wanted = (random.random(items) >= scenario.tail) | founding
        published = late * random.integers(scenario.days, size=items) * DAY
        likes = pair + each * random.integers(scenario.audiences, size=(users, 1))
        if scenario.half_life:  # Topics take turns, so each has the same number of items a day.
            published = np.sort(random.integers(scenario.days * DAY, size=items)) * ~founding
        return cls(
            scenario,
            topic=np.arange(items) % topics,
            wanted=wanted,
            published=published,
            likes=likes,
            activity=activity / activity.sum(),
        )

    @property
    def first_day(self) -> np.ndarray:
        return self.published // DAY

    @property
    def favourite(self) -> np.ndarray:
        """[users] the one of their two topics that `loyalty` sends them to."""
        users = np.arange(self.scenario.users)
        return self.likes[users, users % 2]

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

    def days(self) -> Iterator[SimulatedDay]:
        scenario = self.scenario
        random, habit = (np.random.default_rng([scenario.seed, stream]) for stream in (2, 4))
        funnel = Funnel(scenario.users, scenario.topics_each)
        recent = RecentItems(scenario.users) if scenario.repeats else None
        ends = np.arange(scenario.days + 1) * scenario.events // scenario.days
        for day, weights in enumerate(self.popularity()):
            rows = np.arange(ends[day + 1] - ends[day])
            opens = (random.random(len(rows)) * scenario.session_length < 1) | (rows == 0)
            visit = np.maximum.accumulate(rows * opens)  # The row that opened each row's visit.
            user = random.choice(scenario.users, len(rows), p=self.activity)[visit]
            chosen = random.random(len(rows)) >= scenario.skipped
            loyal = habit.random(len(rows)) < scenario.loyalty
            sought = np.where(loyal, self.favourite[user], self._sought(user, random))
            topic = np.where(chosen, sought[visit], self._shunned(user, random))
            luck = random.uniform(1e-7, 1 - 1e-7, len(rows))
            began = random.integers(DAY, size=len(rows))[visit]
            second = day * DAY + np.minimum(began + SECONDS_APART * (rows - visit), DAY - 1)

            order = np.argsort(second, kind="stable")
            user, topic, luck = user[order], topic[order], luck[order]
            second, visit, chosen = second[order], visit[order], chosen[order]
            purchase = chosen & (habit.random(len(rows)) < scenario.purchases)
            if scenario.purchases:
                follows = habit.random(chosen.sum()) < scenario.focus
                topic[chosen] = funnel.topics(
                    user[chosen], topic[chosen], purchase[chosen], follows
                )
            item = self._items(topic, second, luck, weights)
            if recent:
                returns = habit.random(chosen.sum()) < scenario.repeats
                item[chosen] = recent.repeated(user[chosen], item[chosen], returns, habit)
            yield SimulatedDay(user, item, second, visit + ends[day], chosen, purchase)

    def _items(
        self, topic: np.ndarray, second: np.ndarray, luck: np.ndarray, weights: np.ndarray
    ) -> np.ndarray:
        """An item of each row's topic, for `luck` between 0 and 1."""
        if hours := self.scenario.half_life:
            return fading_items(
                topic, second, luck, self.topic, self.published, weights, hours * HOUR
            )
        # Topic t's items share the interval [t, t + 1) in proportion to their weights.
        by_topic = np.argsort(self.topic, kind="stable")
        shares = weights / np.bincount(self.topic, weights)[self.topic]
        return by_topic[np.searchsorted(np.cumsum(shares[by_topic]), topic + luck)]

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
