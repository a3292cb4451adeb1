"""A model at work on a data set: the few verbs that the schedules are written in."""

from collections.abc import Iterator
from functools import lru_cache
from itertools import islice

import numpy as np
import pyarrow as pa
import tensorflow as tf

from configs.errors import UserError
from trainer.inputs import shards
from trainer.inputs.history import Events, model_inputs
from trainer.inputs.queries import Queries, held_out
from trainer.model.two_tower import TwoTower
from trainer.records.snapshot import Settled, all_pasts
from trainer.settings import Settings
from trainer.training.batching import ahead, batches
from trainer.training.distribution import Cluster
from trainer.training.monitor import Monitor
from trainer.training.optimiser import Optimiser
from trainer.trend.counts import Counts
from trainer.trend.forecast import Forecast
from trainer.trend.periods import Periods
from transforms.dataset import Dataset

RECENT_EVENTS = 400_000  # They are never settled: more than a replay goes back.
STEPS_A_POINT = 200  # of the learning curve
TREND_WEIGHT = 1.2  # At 1, an inner product over the temperature is the logit that was trained.


class Learner:
    """The first stage: the towers, and the counts behind their trend."""

    def __init__(
        self,
        dataset: Dataset,
        settings: Settings,
        has_seed_item: bool,
        cluster: Cluster,
        monitor: Monitor,
        settled: Settled | None = None,
    ) -> None:
        self.dataset, self.settings, self.monitor = dataset, settings, monitor
        self.catalogue, users = dataset.catalogue(), dataset.users()
        self.active, context_size = self.catalogue.active, dataset.context_size
        with cluster.strategy.scope():
            self.model = TwoTower.of(settings, self.catalogue, users, has_seed_item, context_size)
        self.pasts = pasts = all_pasts(settled, dataset)
        events = Events.of_log(pasts.owners(), pasts.items, pasts.types)
        self.optimiser = Optimiser(self.model, events, cluster)
        self.counts = Counts(dataset, len(self.active), len(users.ids), settings.exclude_seen)
        self.settled = settled
        if settled:
            self.counts.restore(settled.counts, settled.until)
        self.forecast = Forecast(self.counts, self.catalogue)
        self._item_vectors = lru_cache(1)(lambda _: self.model.item_vectors())
        masks_seen = settings.exclude_seen and settings.masks_seen
        self._periods = Periods(self.counts, pasts if masks_seen else None)

    def settle(self, now: int) -> None:
        """Counts the days that lie too far before `now` for any later update to read them."""
        dataset, counts = self.dataset, self.counts
        latest = counts.timeline.before(now, max(RECENT_EVENTS, self.forecast.reach))
        until = max(day.first_time for day in dataset.days if day.first_time <= latest)
        if until > counts.until:
            counts.advance(until)
            events = dataset.fingerprint_before(until)
            self.settled = Settled(until, events, counts.state(), self.pasts.until(until))

    def count_until(self, until: int) -> None:
        """Counts the events before `until`, and sets the ids' rows and the trend by them."""
        model, counts = self.model, self.counts
        self.forecast.advance(until)
        model.items.assign_rows(counts.item_examples, inherit=self.optimiser.steps > 0)
        model.users.assign_rows(counts.user_examples, inherit=self.optimiser.steps > 0)
        model.popularity.inclusion.assign(self.inclusion())
        shares = self.forecast.shares()
        trend = np.log(shares * len(shares) / self._periods.open_share(until))
        new = self.active & (counts.targets == 0)
        unknown = np.median(trend[new]) if new.any() else trend.min()
        trend = TREND_WEIGHT * self.settings.temperature * np.append(unknown, trend)
        model.trend.assign(trend.astype(np.float32))

    def set_inclusion(self, chance: np.ndarray) -> None:
        """Gives each item's chance of being in the next batches, so that none is miscorrected."""
        self.model.popularity.inclusion.assign(chance)
        coming = np.flatnonzero(chance)
        self.model.estimator.warm(coming, chance[coming])

    def read(
        self, since: int, until: int, shuffle: np.random.Generator | None = None, share: float = 1.0
    ) -> Iterator[pa.RecordBatch]:
        return shards.read(self.dataset, self.settings, since, until, shuffle, share)

    def rng(self, *purpose: int) -> np.random.Generator:
        return np.random.default_rng([self.settings.seed, *purpose])

    def train(self, buffer: pa.RecordBatch, phase: str, in_day_order: bool = False) -> None:
        """One pass over the buffer: shuffled, or day by day and shuffled within each day."""
        times, rng = buffer["time"].to_numpy(), self.rng(0, self.optimiser.steps)
        if (by_period := self.model.popularity.by_period) is not None:
            by_period.assign(self._periods.log_shares(np.unique(self.counts.period(times))))
        order = rng.permutation(len(buffer))
        if in_day_order:
            starts = [day.first_time for day in self.dataset.days]
            order = order[np.argsort(np.searchsorted(starts, times[order], "right"), kind="stable")]
        stream = ahead(batches(buffer, order, self.settings, self.counts, self.pasts, rng))
        steps = -(-len(buffer) // self.settings.batch_size)
        for part in np.array_split(np.arange(steps), -(-steps // STEPS_A_POINT)):
            loss = self.optimiser.train(self.monitor.counting(islice(stream, len(part))))
            if not np.isfinite(loss):
                raise UserError(
                    "Training diverged: its loss is not finite. The last checkpoint is unharmed. "
                    "Lower train.learning_rate, or check the features' weights for huge values."
                )
            self.monitor.learned(self.optimiser.steps, phase, loss)

    def queries(self, since: int, until: int, limit: int) -> Queries:
        exclude_seen, seed = self.settings.exclude_seen, self.settings.seed
        return held_out(self.dataset, since, until, exclude_seen, limit, seed, self.pasts)

    def vectors(self, queries: Queries) -> tuple[np.ndarray, np.ndarray]:
        """Of the queries, and of all items."""
        version = self.optimiser.steps, self.counts.until  # Changes whenever the model does.
        return self.model.query_vectors(*model_inputs(queries)), self._item_vectors(version)

    def frequencies(self) -> tuple[np.ndarray, np.ndarray]:
        """Each item's chance of being in a batch: as the stream has it, and as counted."""
        estimated = self.model.estimator(tf.range(self.model.items.size)).numpy()
        is_used = self.settings.correction == "streaming" and not self.settings.pointwise
        return estimated * is_used, self.inclusion()

    def inclusion(self) -> np.ndarray:
        """Each item's chance of being in a batch drawn from all the counted events."""
        counts = self.counts.targets
        total = max(counts.sum(), 1)
        return (1 - (1 - counts / total) ** min(self.settings.batch_size, total)).astype(np.float32)
