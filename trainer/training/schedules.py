"""The order in which a model meets the log: a first run, and the updates after it.

Both end in the same way. Each stretch of new events is first a test and a source of examples for
the second stage, and only then learned by the towers and counted.
"""

from dataclasses import dataclass, field
from itertools import pairwise

import numpy as np

from configs.sections.training import Evaluate
from trainer.ranking.exact import DEPTH, recall
from trainer.records.changes import changed_days
from trainer.records.snapshot import Snapshot, Trial
from trainer.records.training import Daily, TrainingRecord
from trainer.training.epochs import run_epochs
from trainer.training.learner import Learner
from trainer.training.ranker import Ranker
from trainer.training.replay import Replay
from trainer.training.split import trial_split
from trainer.trend.forecast import DAY
from transforms.dataset import Dataset

VALIDATION_QUERIES = 3000
CUTS, FAST_CUTS = 2, 4  # times in each hold-out at which the second stage collects examples
EXAMPLES = 6000  # the most queries that it collects from one hold-out, or in one update
LONGEST_HOLD_OUT = 0.15  # of the log
TRIAL_QUERIES = 3000
MOST_STAGES = 31  # of one update


@dataclass(frozen=True)
class Trained:
    best_epoch: int
    snapshot: Snapshot
    trial: Trial
    daily: list[Daily] = field(default_factory=list)


def first_run(ranker: Ranker, evaluate: Evaluate, saved: str, may_save: bool) -> Trained:
    """Epochs on the training days; then the validation days, the measurement, and the test days."""
    learner = ranker.learner
    dataset, settings = learner.dataset, learner.settings
    (validation_from, test_from), end = _hold_outs(learner), end_of(dataset)
    learner.settle(validation_from)
    learner.count_until(validation_from)
    if settings.shuffled and settings.warm_frequencies:
        learner.set_inclusion(learner.inclusion())
    validation = learner.queries(validation_from, test_from, VALIDATION_QUERIES)
    best_epoch = run_epochs(ranker, validation, saved, may_save)
    frequencies = learner.frequencies()

    learner.monitor.say(f"keeping epoch {best_epoch}, and finishing on the newest events")
    replay = Replay(learner, validation_from, -(-best_epoch // 2), "finish")

    cuts = (FAST_CUTS if learner.forecast.is_fast else CUTS) if settings.rescore else 1

    def finish(since: int, until: int) -> None:
        for start, stop in pairwise(_cuts(dataset, since, until, cuts)):
            ranker.collect(start, until, EXAMPLES // cuts)
            replay.learn(start, stop)
        ranker.fitter.learn()

    finish(validation_from, test_from)
    test = learner.queries(test_from, end, evaluate.queries)
    snapshot, trial = ranker.snapshot(test, test_from, max(evaluate.k), frequencies)
    finish(test_from, end)
    return Trained(best_epoch, snapshot, trial)


def update(ranker: Ranker, record: TrainingRecord, evaluate: Evaluate) -> Trained:
    """Learns late and corrected days, then the new ones in order, each after it is scored."""
    learner = ranker.learner
    dataset, since, end = learner.dataset, record.learned_until, end_of(learner.dataset)
    resume(learner, record)
    stages = _stages(dataset, since, learner.settings.batch_size)
    split = trial_split(dataset, since, end, learner.settings.exclude_seen)

    # Shuffled updates tell the estimator what is coming, so only the first run shows it at work.
    frequencies = record.frequencies() if learner.settings.shuffled else learner.frequencies()
    new = learner.queries(since, end, evaluate.queries)
    snapshot, unlearned = ranker.snapshot(new, since, max(evaluate.k), frequencies)
    if not len(new):  # Nothing new can be scored, so the last measurement stands.
        snapshot = record.snapshot().without(dataset.erased_users)
    rows = np.flatnonzero(new.time >= split.held_from)
    if len(new) < evaluate.queries or len(rows) >= TRIAL_QUERIES:  # They are ranked already.
        held, before = new.take(rows), unlearned.ranks[rows]
    else:
        held = learner.queries(split.held_from, end, TRIAL_QUERIES)
        before = ranker.ranks(held)

    # One pass: more of them fit the day's own baskets, and did no better on the days after.
    replay = Replay(learner, since, 1, "update")
    for day in changed_days(dataset, record):
        for buffer in learner.read(day.first_time, min(day.last_time + 1, since)):
            replay.learn_buffer(buffer)

    daily = list(record.daily)
    for name, start, stop in stages:
        ranks = unlearned.ranks
        if len(stages) > 1:
            ranks = ranker.ranks(learner.queries(start, stop, TRIAL_QUERIES))
        if len(ranks):
            daily.append(Daily(day=name, queries=len(ranks), recall=recall(ranks, DEPTH)))
            learner.monitor.scalar("next_day/recall_at_100", daily[-1].recall)
            learner.monitor.say(f"{name}: Recall@{DEPTH} {daily[-1].recall:.4f} before learning it")
        until = min(stop, split.held_from)
        if start < until:
            ranker.collect(start, until, max(round(EXAMPLES * split.share(start, stop)), 1))
            replay.learn(start, until)
    ranker.fitter.learn()

    if len(held):
        trial = Trial(held, split.held_from, ranker.ranks(held), before)
    else:
        trial = record.trial().without(dataset.erased_users)
    if split.is_widened:  # The second stage cannot spare so many of so few examples.
        ranker.collect(split.held_from, end, TRIAL_QUERIES)
        ranker.fitter.learn()
    replay.learn(split.held_from, end)
    return Trained(record.best_epoch, snapshot, trial, daily)


def resume(learner: Learner, record: TrainingRecord) -> None:
    """Brings a restored model to where its checkpoint ended, without the users erased since."""
    learner.model.users.forget(learner.dataset.erased_users)
    learner.settle(record.learned_until)
    learner.count_until(record.learned_until)


def end_of(dataset: Dataset) -> int:
    return dataset.days[-1].last_time + 1


def _hold_outs(learner: Learner) -> tuple[int, int]:
    """Where validation and test begin: as in the data set, or earlier for a dated catalogue.

    A catalogue that lists tomorrow's articles will be asked about tomorrow. The second stage can
    learn that only from hold-outs that are as long.
    """
    dataset, timeline, end = learner.dataset, learner.counts.timeline, end_of(learner.dataset)
    ahead = np.nanmax(learner.catalogue.released_at[learner.active], initial=end) - end
    if not (learner.settings.rescore and dataset.timed and ahead):
        return dataset.validation_from, dataset.test_from
    ahead = min(int(ahead), DAY, end - timeline.before(end, LONGEST_HOLD_OUT * timeline.events))
    test_from = min(dataset.test_from, end - ahead)
    return min(dataset.validation_from, test_from - ahead), test_from


def _cuts(dataset: Dataset, since: int, until: int, count: int) -> list[int]:
    """The ends of up to `count` stretches that hold about as many events each."""
    times = dataset.interactions(since, until).time
    inner = times[len(times) * np.arange(1, count) // count] if len(times) else times
    return sorted({since, *inner[inner > times[:1]].tolist(), until})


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
