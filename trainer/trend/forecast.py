"""Each item's expected share of the next events, checked against what recent forecasts missed."""

from collections import deque
from dataclasses import dataclass

import numpy as np
from scipy.sparse import csr_array

from trainer.trend.counts import HALF_LIVES, MINUTE, Counts
from transforms.columns import Catalogue

EVIDENCE = 5  # Recent counts well above this overrule the longer view.
PERSISTENCE = 0.75  # The power of a correction that is kept: part of any surge will pass.
BACKTESTS = 8
BACKTEST_SHARE = 0.01  # of the log, and at most a week
WORTHWHILE = 0.02  # what a shorter half-life must add to the log-likelihood of an event
AGE_STEP, AGE_BANDS = 15 * MINUTE, 22  # Each band of age is twice as wide as the one before.
SIMILAR_AGE = 0.3  # what a band's record counts for in the next band
TRUSTED_EVENTS = 20  # A group's own record counts half after so many events.
DAY = 24 * 60 * MINUTE
YEAR = 365.25 * DAY
_GROUPS = 2 * 2 * 2 * AGE_BANDS  # without or with events, with or without a date, early or late


@dataclass
class Backtest:
    """A forecast, and the events of up to a day after it, by item."""

    since: int
    group: np.ndarray
    share: np.ndarray
    observed: np.ndarray
    expected: np.ndarray


class Forecast:
    def __init__(self, counts: Counts, catalogue: Catalogue) -> None:
        self._counts, self._active = counts, catalogue.active
        years = (catalogue.released.astype(float) - 1970) * YEAR
        released = np.where(np.isnan(catalogue.released_at), years, catalogue.released_at)
        self._released = released if counts.dataset.timed else np.full(len(released), np.nan)
        bags = catalogue.features
        shape = (len(released), bags.size)
        self._tokens = csr_array((np.abs(bags.weights), bags.values, bags.splits), shape)
        timeline = counts.timeline
        week = timeline.usual_events_in(7 * DAY)
        self._stretch = max(min(BACKTEST_SHARE * timeline.events, week), 100)
        self.reach = BACKTESTS * self._stretch
        """How many of the latest events the backtests cover."""
        self._tests: deque[Backtest] = deque(maxlen=BACKTESTS + 2)
        self._likelihood = np.zeros(HALF_LIVES + 1)  # a mean over events, by half-lives used
        self._tested = 0.0

    def advance(self, until: int) -> None:
        """Advances the counts. The last stretches before `until` are forecast first."""
        counts, timeline = self._counts, self._counts.timeline
        edges = [timeline.before(until, n * self._stretch) for n in range(BACKTESTS, 0, -1)]
        counts.advance(max(edges[0], counts.until))
        for edge in (*edges[1:], until):
            if edge > counts.until:
                self._backtest(edge)

    def shares(self) -> np.ndarray:
        """The counts' own forecast, corrected by how items of each age and kind really did."""
        share, group = self._cascade()[self._depth()], self._groups()
        if self._tests:
            lift = self._lift_by_group()
            share *= lift[group]
            new = group < _GROUPS // 2
            share[new] *= self._lift_by_kind(lift)[new]
        return share / share.sum()

    @property
    def is_fast(self) -> bool:
        """Whether popularity moves so fast that the shortest half-lives forecast best."""
        return self._depth() >= HALF_LIVES - 1

    def on_offer(self) -> np.ndarray:
        """The items that a model exported now could recommend.

        Without a catalogue, only later events reveal the others.
        """
        return (
            self._active if self._counts.dataset.has_catalogue else self._active & self._counts.met
        )

    def had_their_chance(self, since: int, until: int) -> np.ndarray:
        """False for the items that are due within a day of `since`, but not out by `until`.

        That nobody chose one of those says nothing of how it does over a day.
        """
        return ~((self._released >= until) & (self._released < since + DAY))

    def ages(self) -> np.ndarray:
        """Microseconds since each item's release: negative before it, and NaN where unknown."""
        return self._counts.until - self._released

    def _cascade(self) -> np.ndarray:
        """[1 + half-lives, items]: the forecast after each shorter half-life has corrected it.

        One corrects as far as its counts can show the estimate wrong (a Gamma-Poisson update), so
        best-sellers follow the last days and the tail the last months.
        """
        shares = [self._counts.shares().astype(np.float32)]
        for counts in self._counts.decayed.astype(np.float32):
            lift = (counts + EVIDENCE) / (counts.sum() * shares[-1] + EVIDENCE)
            share = shares[-1] * lift**PERSISTENCE
            shares.append(share / share.sum())
        return np.array(shares)

    def _depth(self) -> int:
        """How many half-lives the log's pace calls for."""
        return int(np.argmax(self._likelihood >= self._likelihood.max() - WORTHWHILE))

    def _groups(self) -> np.ndarray:
        """By whether an item has events, and by the time since its release or first event."""
        counts, age = self._counts, self.ages()
        undated = np.isnan(age)
        age = np.nan_to_num(np.where(undated, counts.until - counts.first_time, age))
        band = np.minimum(np.log2(1 + np.abs(age) / AGE_STEP), AGE_BANDS - 1).astype(np.int16)
        band = np.where(age < 0, AGE_BANDS - 1 - band, AGE_BANDS + band)
        return (((counts.targets > 0) * 2 + undated) * 2 * AGE_BANDS + band).astype(np.int16)

    def _backtest(self, until: int) -> None:
        counts = self._counts
        shares, group, before = self._cascade(), self._groups(), counts.totals()
        since, offered = counts.until, self.on_offer()
        counts.advance(until)
        observed = (counts.totals() - before) * offered
        known = group >= _GROUPS // 2
        hit = np.flatnonzero(known & (observed > 0))
        if events := observed[hit].sum():
            likelihood = np.log(shares[:, hit] / (shares @ known)[:, None]) @ observed[hit] / events
            self._tested += events
            self._likelihood += (likelihood - self._likelihood) * events / self._tested
        nothing = np.zeros((2, len(observed)), np.float32)
        self._tests.append(Backtest(since, group, shares[self._depth()] * offered, *nothing))
        for test in self._tests:
            if test.since > since - DAY:
                share = test.share * self.had_their_chance(test.since, until)
                test.observed += observed
                test.expected = share * (test.observed.sum() / max(share.sum(), 1e-9))

    def _lift_by_group(self) -> np.ndarray:
        """Observed over expected events. A small group leans on similar ages, and on all."""
        observed, expected = np.zeros((2, 2, 2, 2 * AGE_BANDS))
        for test in self._tests:
            observed += np.bincount(test.group, test.observed, _GROUPS).reshape(2, 2, -1)
            expected += np.bincount(test.group, test.expected, _GROUPS).reshape(2, 2, -1)
        lift = (observed.sum((1, 2), keepdims=True) + 1) / (expected.sum((1, 2), keepdims=True) + 1)
        bands = np.arange(2 * AGE_BANDS)
        similar = SIMILAR_AGE ** np.abs(bands[:, None] - bands)
        lift = lift * _shrunk(observed @ similar, expected @ similar * lift)
        return (lift * _shrunk(observed, expected * lift)).ravel()

    def _lift_by_kind(self, by_group: np.ndarray) -> np.ndarray:
        """For items without events: how those with the same features did, beyond their age."""
        observed, expected = np.zeros((2, len(self._active)))
        for test in self._tests:
            new = test.group < _GROUPS // 2
            observed += new * test.observed
            expected += new * test.expected * by_group[test.group]
        by_token = np.log(_shrunk(observed @ self._tokens, expected @ self._tokens))
        return np.exp(self._tokens @ by_token / np.maximum(self._tokens.sum(1), 1))


def _shrunk(observed: np.ndarray, expected: np.ndarray) -> np.ndarray:
    """Their ratio, drawn towards 1 where both are small."""
    doubt = TRUSTED_EVENTS**2 / (TRUSTED_EVENTS + np.maximum(observed, expected))
    return (observed + doubt) / (expected + doubt)
