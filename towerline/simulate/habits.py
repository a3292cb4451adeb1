"""What makes an event depend on the clock or on the user's past: news, funnels and repeats."""

import numpy as np

from transforms.arrays import first_of_run, groups, run_starts, stable_order

REMEMBERED = 50  # The latest items of each user, to which they may return.


def fading_items(
    topic: np.ndarray,
    second: np.ndarray,
    luck: np.ndarray,
    item_topic: np.ndarray,
    published: np.ndarray,
    weights: np.ndarray,
    half_life: float,
) -> np.ndarray:
    """An item of each row's topic, drawn by weight * 2^(-age / half_life) from those published.

    The row's own time cancels, so one running sum of weight * 2^(published / half_life) serves all.
    """
    item = np.zeros(len(topic), np.int64)
    for each, rows in groups(topic):
        own = np.flatnonzero((item_topic == each) & (weights > 0))
        own = own[np.argsort(published[own], kind="stable")]
        log_sums = np.logaddexp2.accumulate(np.log2(weights[own]) + published[own] / half_life)
        newest = np.searchsorted(published[own], second[rows], side="right") - 1
        item[rows] = own[np.searchsorted(log_sums, log_sums[newest] + np.log2(luck[rows]))]
    return item


class Funnel:
    """After a view a user goes on comparing within the topic. A purchase leads on to the next."""

    def __init__(self, users: int, topics_each: int) -> None:
        self.topics_each = topics_each
        self.next_topic = np.full(users, -1)

    def topics(
        self, user: np.ndarray, sought: np.ndarray, purchase: np.ndarray, follows: np.ndarray
    ) -> np.ndarray:
        """For rows in order of time. One that does not follow on starts afresh at `sought`."""
        order = stable_order(user)
        user, sought, purchase, follows = (c[order] for c in (user, sought, purchase, follows))
        opens, carried = run_starts(user), self.next_topic[user]
        sought = np.where(opens & follows & (carried >= 0), carried, sought)
        start = first_of_run(np.cumsum(opens | ~follows))
        earlier_purchases = np.cumsum(purchase) - purchase
        topic = self._moved(sought[start], earlier_purchases - earlier_purchases[start])
        self.next_topic[user] = self._moved(topic, purchase)
        return topic[np.argsort(order)]

    def _moved(self, topic: np.ndarray, steps: np.ndarray) -> np.ndarray:
        """Each audience's topics form a ring."""
        return topic - topic % self.topics_each + (topic + steps) % self.topics_each


class RecentItems:
    """Each user's latest items. What they return to is remembered again, so habits form."""

    def __init__(self, users: int) -> None:
        self.items = np.zeros((users, REMEMBERED), np.int32)
        self.counts = np.zeros(users, np.int64)

    def repeated(
        self, user: np.ndarray, item: np.ndarray, returns: np.ndarray, random: np.random.Generator
    ) -> np.ndarray:
        """One day's items, with one from the user's earlier days in each row that `returns`."""
        held = np.minimum(self.counts[user], REMEMBERED)
        again = self.items[user, (random.random(len(user)) * held).astype(np.int64)]
        item = np.where(returns & (held > 0), again, item)
        order = stable_order(user)
        owner = user[order]
        place = self.counts[owner] + np.arange(len(owner)) - first_of_run(owner)
        self.items[owner, place % REMEMBERED] = item[order]
        self.counts += np.bincount(user, minlength=len(self.counts))
        return item
