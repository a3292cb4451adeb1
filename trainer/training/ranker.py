"""Both stages together: how the model, as it stands, ranks held-out queries."""

from functools import cached_property, lru_cache

import numpy as np

from trainer.inputs.queries import Queries
from trainer.ranking.context import LogTraits
from trainer.ranking.exact import DEPTH, ranks, ranks_in
from trainer.ranking.fitting import Fitter, baskets
from trainer.ranking.neighbours import NeighbourCounts
from trainer.ranking.offline import FirstStage, OfflineRanker
from trainer.ranking.scorer import Scorer
from trainer.ranking.tables import Tables, item_columns, kinds_of, tables_of
from trainer.records.snapshot import Snapshot, Trial
from trainer.training.learner import Learner
from transforms.storage.arrays import Arrays, prefixed, within

BASKET_EVENTS = 30  # events sampled for each query wanted, as a basket is one query


class Ranker:
    """The first stage alone, for a model without a second."""

    def __init__(self, learner: Learner) -> None:
        self.learner = learner

    def snapshot(
        self, queries: Queries, since: int, depth: int, frequencies: tuple[np.ndarray, np.ndarray]
    ) -> tuple[Snapshot, Trial]:
        vectors = self.learner.vectors(queries)
        lists = self._lists(queries, vectors, max(depth, DEPTH))
        trial = Trial(queries, since, self._ranks(queries, vectors, lists))
        events = self.learner.counts.positives.copy()
        return Snapshot(queries, since, *vectors, *frequencies, lists, events), trial

    def ranks(self, queries: Queries) -> np.ndarray:
        """Each target's rank. Any beyond `DEPTH` is given as `DEPTH + 1`."""
        if not len(queries):
            return np.zeros(0, np.int64)
        vectors = self.learner.vectors(queries)
        return self._ranks(queries, vectors, self._lists(queries, vectors, DEPTH))

    def collect(self, since: int, until: int, limit: int) -> None:
        """Keeps examples for the second stage, from events that nothing has learned or counted."""

    def learn(self) -> None:
        """Lets the second stage learn the examples that were collected."""

    def report(self) -> None:
        """Says whether the second stage will be served."""

    def state(self) -> Arrays:
        return {}

    def _lists(
        self, queries: Queries, vectors: tuple[np.ndarray, np.ndarray], depth: int
    ) -> np.ndarray | None:
        return None

    def _ranks(
        self, queries: Queries, vectors: tuple[np.ndarray, np.ndarray], lists: np.ndarray | None
    ) -> np.ndarray:
        learner = self.learner
        if lists is None:
            return ranks(*vectors, queries, learner.active, learner.settings.exclude_seen, DEPTH)
        found = ranks_in(lists[:, :DEPTH], queries.item)
        return np.where(found > lists.shape[1], DEPTH + 1, found)


class TwoStageRanker(Ranker):
    def __init__(self, learner: Learner, state: Arrays) -> None:
        """`state` is empty for a new second stage."""
        super().__init__(learner)
        settings, catalogue = learner.settings, learner.catalogue
        if state:
            self.scorer = Scorer.restored(state, settings.temperature)
        else:
            log = LogTraits(not settings.exclude_seen, settings.event_types)
            self.scorer = Scorer(log, settings.temperature, settings.seed)
        self._fitter = Fitter(self.scorer, settings.seed)
        self._offline = OfflineRanker(self.scorer, learner.sizes.has_seed_item, settings.seed)
        self._counted = within(state, "neighbours/")
        self._tables_at = lru_cache(1)(lambda _: tables_of(self._columns(), self._neighbours.table))
        self._kinds = kinds_of(catalogue.features)
        self._dated = catalogue.active & ~np.isnan(catalogue.released_at) & learner.dataset.timed

    @cached_property
    def _neighbours(self) -> NeighbourCounts:
        learner = self.learner
        items, now = len(learner.active), learner.counts.until
        return NeighbourCounts(learner.dataset, learner.pasts, items, self._counted, now)

    def collect(self, since: int, until: int, limit: int) -> None:
        learner = self.learner
        events = learner.queries(since, until, BASKET_EVENTS * limit)
        assert events.reward is not None
        weights, rng = learner.counts.rewards.weights(events.reward), learner.rng(3, len(events))
        queries, targets = baskets(events, weights, len(learner.active), limit, rng)
        on_offer = learner.forecast.on_offer() & learner.forecast.had_their_chance(since, until)
        first = FirstStage(queries, *learner.vectors(queries), on_offer)
        self._fitter.collected += self._offline.examples(first, self._tables(), targets)

    def learn(self) -> None:
        self._fitter.learn()

    def report(self) -> None:
        left_out = "left out, as it has not yet helped on this log"
        self.learner.monitor.say(
            f"the second stage is {'in use' if self.scorer.helps else left_out}"
        )

    def state(self) -> Arrays:
        parts = prefixed("items/", self._columns()) | self.scorer.state()
        parts |= prefixed("neighbours/", self._neighbours.state())
        return prefixed("rescoring/", parts)

    def _lists(
        self, queries: Queries, vectors: tuple[np.ndarray, np.ndarray], depth: int
    ) -> np.ndarray | None:
        if not self.scorer.helps:
            return None
        first = FirstStage(queries, *vectors, self.learner.forecast.on_offer())
        return self._offline.lists(first, self._tables(), depth)

    def _columns(self) -> Arrays:
        self._neighbours.advance(self.learner.counts.until)
        return item_columns(self.learner.counts, self.learner.forecast, self._dated, self._kinds)

    def _tables(self) -> Tables:
        return self._tables_at(self.learner.counts.until)


def ranker_of(learner: Learner, weights: Arrays) -> Ranker:
    if not learner.settings.rescore:
        return Ranker(learner)
    return TwoStageRanker(learner, within(weights, "rescoring/"))
