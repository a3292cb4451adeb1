"""A model at work on a data set: the few verbs that the schedules are written in."""

from collections.abc import Iterator
from itertools import islice

import numpy as np
import pyarrow as pa
import tensorflow as tf

from configs.errors import UserError
from trainer.evaluation.queries import Queries, held_out
from trainer.evaluation.ranking import ranks
from trainer.inputs import shards
from trainer.inputs.batch import Asked, Lists
from trainer.inputs.batching import ahead, batches
from trainer.inputs.pasts import Pasts
from trainer.model.encoders import PAST_EVENTS
from trainer.model.trend import Popularity
from trainer.model.two_tower import TwoTower
from trainer.settings import Settings
from trainer.training.distribution import Cluster
from trainer.training.monitor import Monitor
from trainer.training.optimiser import Optimiser
from trainer.training.snapshot import Snapshot, Trial
from transforms.arrays import run_starts
from transforms.dataset import Dataset

DEPTH = 100  # Ranks beyond it are all alike to training.
STEPS_A_POINT = 200  # of the learning curve


class Learner:
    popularity: Popularity

    def __init__(
        self,
        dataset: Dataset,
        settings: Settings,
        has_seed_item: bool,
        cluster: Cluster,
        monitor: Monitor,
    ) -> None:
        self.dataset, self.settings, self.monitor = dataset, settings, monitor
        catalogue = dataset.catalogue()
        self.active = catalogue.active
        with cluster.strategy.scope():
            self.model = TwoTower(
                settings, catalogue, dataset.users(), has_seed_item, dataset.context_size
            )
        self.optimiser = Optimiser(self.model, cluster)
        self.trend_weight = 1.0
        self.pasts = None if settings.paper else Pasts(dataset)

    def survey(self, until: int) -> None:
        """Takes in the counts of the events before `until`: id rows, popularity and trend."""
        model, exclude_seen = self.model, self.settings.exclude_seen
        self.popularity = Popularity(
            self.dataset, self.active, model.users.size, until, exclude_seen, self.pasts
        )
        trained_on = self.popularity.item_counts + self.popularity.seed_counts
        model.items.admit(trained_on, inherit=self.optimiser.steps > 0)
        model.users.admit(self.popularity.user_counts, inherit=self.optimiser.steps > 0)
        model.counted.assign(self.inclusion())
        if model.by_period is not None:
            model.by_period.assign(self.popularity.log_by_period())
        self.weigh_trend(self.trend_weight)

    def weigh_trend(self, weight: float) -> None:
        """At weight 1, an inner product over the temperature is the logit that was trained."""
        self.trend_weight = weight
        self.model.trend.assign(weight * self.settings.temperature * self.popularity.log_forecast())

    def expect(self, chance: np.ndarray) -> None:
        """Gives each item's chance of being in the next batches, so that none is miscorrected."""
        self.model.counted.assign(chance)
        coming = np.flatnonzero(chance)
        self.model.estimator.warm(coming, chance[coming])

    def read(
        self, since: int, until: int, shuffle: np.random.Generator | None = None
    ) -> Iterator[pa.RecordBatch]:
        return shards.read(self.dataset, self.settings, since, until, shuffle)

    def rng(self, *purpose: int) -> np.random.Generator:
        return np.random.default_rng([self.settings.seed, *purpose])

    def learn(self, buffer: pa.RecordBatch, phase: str, in_day_order: bool = False) -> None:
        """One pass over the buffer: shuffled, or day by day and shuffled within each day."""
        rng = self.rng(0, self.optimiser.steps)
        order = rng.permutation(len(buffer))
        if in_day_order:
            starts = [day.first_time for day in self.dataset.days]
            day = np.searchsorted(starts, buffer["time"].to_numpy()[order], "right")
            order = order[np.argsort(day, kind="stable")]
        stream = ahead(batches(buffer, order, self.settings, self.popularity, self.pasts, rng))
        steps = -(-len(buffer) // self.settings.batch_size)
        for part in np.array_split(np.arange(steps), -(-steps // STEPS_A_POINT)):
            loss = self.optimiser.learn(self.monitor.counting(islice(stream, len(part))))
            if not np.isfinite(loss):
                raise UserError(
                    "Training diverged: its loss is not finite. The last checkpoint is unharmed. "
                    "Lower train.learning_rate, or check the features' weights for huge values."
                )
            self.monitor.learned(self.optimiser.steps, phase, loss)

    def queries(self, since: int, until: int, limit: int) -> Queries:
        settings = self.settings
        return held_out(self.dataset, since, until, settings.exclude_seen, limit, settings.seed)

    def vectors(self, queries: Queries) -> tuple[np.ndarray, np.ndarray]:
        """Of the queries, and of all items."""
        chunks = np.split(np.arange(len(queries)), range(2048, len(queries), 2048))
        asked = (_asked(queries.take(rows), self.settings.history) for rows in chunks if len(rows))
        parts = [self.model.query_vectors(some) for some in asked]
        none = np.zeros((0, self.settings.dimensions + 1), np.float32)
        return np.concatenate([none, *parts]), self.model.item_vectors()

    def ranks(self, queries: Queries, vectors: tuple[np.ndarray, np.ndarray]) -> np.ndarray:
        return ranks(*vectors, queries, self.active, self.settings.exclude_seen, DEPTH)

    def trial(self, since: int, until: int, limit: int) -> Trial:
        queries = self.queries(since, until, limit)
        return Trial(queries, since, self.ranks(queries, self.vectors(queries)))

    def frequencies(self) -> tuple[np.ndarray, np.ndarray]:
        """Each item's chance of being in a batch: as the stream has it, and as counted."""
        estimated = self.model.estimator(tf.range(self.model.items.size)).numpy()
        is_used = self.settings.correction == "streaming" and not self.settings.pointwise
        return estimated * is_used, self.inclusion()

    def snapshot(
        self, since: int, until: int, limit: int, frequencies: tuple[np.ndarray, np.ndarray]
    ) -> tuple[Snapshot, Trial]:
        queries = self.queries(since, until, limit)
        vectors = self.vectors(queries)
        trial = Trial(queries, since, self.ranks(queries, vectors))
        return Snapshot(queries, since, *vectors, *frequencies), trial

    def inclusion(self) -> np.ndarray:
        """Each item's chance of being in a batch drawn from all the surveyed events."""
        counts = self.popularity.item_counts
        total = max(counts.sum(), 1)
        return (1 - (1 - counts / total) ** min(self.settings.batch_size, total)).astype(np.float32)


def _asked(queries: Queries, history: int) -> Asked:
    splits, items = queries.histories(history)
    far_splits, far_items = queries.histories(PAST_EVENTS)
    rows = np.arange(len(queries) + 1) << 32
    pairs = np.sort(np.repeat(rows[:-1], np.diff(far_splits)) | far_items)
    pairs = pairs[run_starts(pairs)]
    past = Lists(np.searchsorted(pairs, rows).astype(np.int32), pairs.astype(np.int32))
    context = [Lists.empty(len(queries)), Lists.empty(len(queries), np.float32)]
    if bags := queries.context:
        context = [Lists(bags.splits, bags.values), Lists(bags.splits, bags.weights)]
    return Asked(
        queries.user, queries.seed_item, Lists(splits.astype(np.int32), items), past, *context
    )
