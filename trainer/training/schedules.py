"""The order in which a model meets the log: a first run, and the updates after it."""

from dataclasses import dataclass, field
from itertools import pairwise

import numpy as np

from trainer.evaluation.queries import Queries
from trainer.evaluation.ranking import recall
from trainer.training.epochs import gain, run_epochs
from trainer.training.learner import DEPTH, Learner
from trainer.training.record import Daily, TrainingRecord
from trainer.training.replay import CatchingUp
from trainer.training.snapshot import Snapshot, Trial
from trainer.training.status import changed_days
from transforms.dataset import Dataset

VALIDATION_QUERIES = 8000
TREND_WEIGHTS = (1.1, 1.35)  # Few and close, as one hold-out is a noisy judge.
ENOUGH_QUERIES = 500  # to choose among them
TRIAL_SHARE = 0.25  # of the newest day, held back from an update until the gate's trial is done
MOST_STAGES = 31  # of one update


@dataclass(frozen=True)
class Outcome:
    best_epoch: int
    snapshot: Snapshot
    trial: Trial
    daily: list[Daily] = field(default_factory=list)


def first_run(learner: Learner, limit: int, saved: str, may_save: bool) -> Outcome:
    """Epochs on the training days; then the validation days, the measurement, and the test days."""
    dataset, settings = learner.dataset, learner.settings
    validation_from, test_from, end = dataset.validation_from, dataset.test_from, end_of(dataset)
    learner.survey(validation_from)
    if settings.shuffled and not settings.paper:
        learner.expect(learner.inclusion())
    validation = learner.queries(validation_from, test_from, VALIDATION_QUERIES)
    best_epoch = run_epochs(learner, validation, saved, may_save)
    if settings.adds_trend and len(validation) >= ENOUGH_QUERIES:
        _choose_trend_weight(learner, validation)
    frequencies = learner.frequencies()
    learner.monitor.say(f"keeping epoch {best_epoch}, and finishing on the newest events")
    catching_up = CatchingUp(learner, validation_from, -(-best_epoch // 2), "finish")
    catching_up.learn(validation_from, test_from)
    snapshot, trial = learner.snapshot(test_from, end, limit, frequencies)
    catching_up.learn(test_from, end)
    return Outcome(best_epoch, snapshot, trial)


def update(learner: Learner, record: TrainingRecord, limit: int) -> Outcome:
    """Learns late and corrected days, then the new ones in order, each after it is scored."""
    dataset, since, end = learner.dataset, record.learned_until, end_of(learner.dataset)
    learner.trend_weight = record.trend_weight
    learner.model.users.forget(dataset.erased_users)
    learner.survey(since)
    # One pass: more of them fit the day's own baskets, and did no better on the days after.
    catching_up = CatchingUp(learner, since, 1, "update")
    for day in changed_days(dataset, record):
        for buffer in learner.read(day.first_time, min(day.last_time + 1, since)):
            catching_up.mixed_with_the_past(buffer)
    # Shuffled updates tell the estimator what is coming, so only the first run shows it at work.
    frequencies = record.frequencies() if learner.settings.shuffled else learner.frequencies()
    snapshot, trial = learner.snapshot(since, end, limit, frequencies)
    if not len(snapshot.queries):  # Nothing new can be scored, so the last measurement stands.
        snapshot = record.snapshot().without(dataset.erased_users)
        trial = record.trial().without(dataset.erased_users)
    daily = list(record.daily)
    stages = _stages(dataset, since, learner.settings.batch_size)
    for name, start, stop in stages:
        is_scored = len(stages) == 1 and trial.since == start
        ranks = (trial if is_scored else learner.trial(start, stop, limit)).ranks
        if len(ranks):
            daily.append(Daily(day=name, queries=len(ranks), recall=recall(ranks, DEPTH)))
            learner.monitor.scalar("next_day/recall_at_100", daily[-1].recall)
            learner.monitor.say(f"{name}: Recall@{DEPTH} {daily[-1].recall:.4f} before learning it")
        if stop == end:
            # The gate needs events that follow the update's learning, or it could not judge that.
            times = dataset.interactions(start, stop).time
            held_from = int(np.quantile(times, 1 - TRIAL_SHARE, method="lower"))
            catching_up.learn(start, held_from)
            latest, start = learner.trial(held_from, stop, limit), held_from
            trial = latest if len(latest.queries) else trial
        catching_up.learn(start, stop)
    return Outcome(record.best_epoch, snapshot, trial, daily)


def end_of(dataset: Dataset) -> int:
    return dataset.days[-1].last_time + 1


def _choose_trend_weight(learner: Learner, validation: Queries) -> None:
    queries, items = learner.vectors(validation)
    gains = []
    for weight in TREND_WEIGHTS:
        queries[:, -1] = weight
        gains.append(gain(learner.ranks(validation, (queries, items))))
    learner.weigh_trend(TREND_WEIGHTS[int(np.argmax(gains))])


def _stages(dataset: Dataset, since: int, batch_size: int) -> list[tuple[str, int, int]]:
    """The name, start and end of each new day. Small days, and very many, are taken together."""
    days = [day for day in dataset.days if day.last_time >= since]
    least = max(batch_size // 4, sum(day.examples for day in days) // MOST_STAGES)
    ends, events = [("", since)], 0
    for day in days:
        events += day.examples
        if events >= least or day is days[-1]:
            ends.append((day.name, day.last_time + 1))
            events = 0
    return [(name, start, stop) for (_, start), (name, stop) in pairwise(ends)]
