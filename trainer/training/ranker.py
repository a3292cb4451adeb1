"""Both stages together: how the model, as it stands, ranks held-out queries."""

from functools import cached_property, lru_cache

import numpy as np
import tensorflow as tf

from configs.config import Config
from trainer.inputs.queries import Queries
from trainer.model.weights import read_weights, stamped
from trainer.ranking.context import LogTraits
from trainer.ranking.exact import DEPTH, ranks, ranks_in
from trainer.ranking.fitting import Fitter, baskets
from trainer.ranking.neighbours import NeighbourCounts
from trainer.ranking.offline import FirstStage, OfflineRanker
from trainer.ranking.scorer import Scorer
from trainer.ranking.tables import Tables, item_columns, kinds_of, tables_of
from trainer.records.snapshot import Snapshot, Trial
from trainer.records.training import TrainingRecord
from trainer.training.distribution import Cluster
from trainer.training.learner import Learner
from trainer.training.monitor import Monitor
from transforms.dataset import Dataset
from transforms.storage.arrays import Arrays, prefixed, within

BASKET_EVENTS = 30  # events sampled for each query wanted, as a basket is one query


class Ranker:
    """Without `settings.rescore` the scorer gets no examples, so the first stage ranks alone."""

    def __init__(self, learner: Learner, checkpoint: TrainingRecord | None = None) -> None:
        """Both stages take the weights of the `checkpoint`."""
        self.learner, settings = learner, learner.settings
        weights = read_weights(checkpoint.file("weights")) if checkpoint else {}
        if weights:
            learner.optimiser.restore(weights)
        if state := within(weights, "rescoring/"):
            self.scorer = Scorer.restored(state, settings.temperature)
        else:
            log = LogTraits(not settings.exclude_seen, settings.event_types)
            self.scorer = Scorer(log, settings.temperature, settings.seed)
        self.fitter = Fitter(self.scorer, settings.seed)
        self._offline = OfflineRanker(self.scorer, learner.model.query.has_seed_item, settings.seed)
        self._counted = within(state, "neighbours/")
        self._tables_at = lru_cache(1)(lambda _: tables_of(self._columns(), self._neighbours.table))

    def snapshot(
        self, queries: Queries, since: int, depth: int, frequencies: tuple[np.ndarray, np.ndarray]
    ) -> tuple[Snapshot, Trial]:
        vectors = self.learner.vectors(queries)
        found, lists = self._ranks_and_lists(queries, vectors, max(depth, DEPTH))
        events = self.learner.counts.positives.copy()
        snapshot = Snapshot(queries, since, *vectors, *frequencies, lists, events)
        return snapshot, Trial(queries, since, found)

    def ranks(self, queries: Queries) -> np.ndarray:
        """Each target's rank. Any beyond `DEPTH` is given as `DEPTH + 1`."""
        if not len(queries):
            return np.zeros(0, np.int64)
        return self._ranks_and_lists(queries, self.learner.vectors(queries), DEPTH)[0]

    def collect(self, since: int, until: int, limit: int) -> None:
        """Gives the fitter examples, from events that nothing has learned or counted."""
        learner = self.learner
        if not learner.settings.rescore:
            return
        events = learner.queries(since, until, BASKET_EVENTS * limit)
        assert events.reward is not None
        weights, rng = learner.counts.rewards.weights(events.reward), learner.rng(3, len(events))
        queries, targets = baskets(events, weights, len(learner.active), limit, rng)
        on_offer = learner.forecast.on_offer() & learner.forecast.had_their_chance(since, until)
        first = FirstStage(queries, *learner.vectors(queries), on_offer)
        self.fitter.collected += self._offline.examples(first, self._tables(), targets)

    def weights(self) -> Arrays:
        """Of both stages, as a checkpoint holds them."""
        weights = stamped(self.learner.optimiser.state())
        if self.learner.settings.rescore:
            state = prefixed("items/", self._columns()) | self.scorer.state()
            state |= prefixed("neighbours/", self._neighbours.state())
            weights |= prefixed("rescoring/", state)
        return weights

    def _ranks_and_lists(
        self, queries: Queries, vectors: tuple[np.ndarray, np.ndarray], depth: int
    ) -> tuple[np.ndarray, np.ndarray | None]:
        """Only the second stage makes lists."""
        learner, exclude_seen = self.learner, self.learner.settings.exclude_seen
        if not self.scorer.helps:
            return ranks(*vectors, queries, learner.active, exclude_seen, DEPTH), None
        first = FirstStage(queries, *vectors, learner.forecast.on_offer())
        lists = self._offline.lists(first, self._tables(), depth)
        found = ranks_in(lists[:, :DEPTH], queries.item)
        return np.where(found > lists.shape[1], DEPTH + 1, found), lists

    @cached_property
    def _neighbours(self) -> NeighbourCounts:
        learner = self.learner
        items, now = len(learner.active), learner.counts.until
        return NeighbourCounts(learner.dataset, learner.pasts, items, self._counted, now)

    @cached_property
    def _kinds(self) -> np.ndarray:
        return kinds_of(self.learner.catalogue.features)

    def _columns(self) -> Arrays:
        learner = self.learner
        self._neighbours.advance(learner.counts.until)
        dated = learner.active & ~np.isnan(learner.catalogue.released_at) & learner.dataset.timed
        return item_columns(learner.counts, learner.forecast, dated, self._kinds)

    def _tables(self) -> Tables:
        return self._tables_at(self.learner.counts.until)


def score(
    config: Config, dataset: Dataset, record: TrainingRecord, queries: Queries
) -> tuple[Snapshot, Trial]:
    """How a checkpoint ranks queries. It neither learns nor counts anything after its own end."""
    ranker = alone(dataset, record)
    ranker.learner.count_until(record.learned_until)
    depth = max(config.evaluate.k)
    return ranker.snapshot(queries, record.learned_until, depth, record.frequencies())


def alone(dataset: Dataset, record: TrainingRecord) -> Ranker:
    """A checkpoint's model, in this process and with no curves."""
    here, settled = Cluster(tf.distribute.get_strategy()), record.settled(dataset)
    learner = Learner(dataset, record.settings, record.has_seed_item, here, Monitor(None), settled)
    return Ranker(learner, record)
