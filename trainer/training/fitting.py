"""Puts a model to work: for one run of training, or to rank queries as its checkpoint would."""

from contextlib import closing, nullcontext

import tensorflow as tf

from configs.config import Config
from trainer.inputs.queries import Queries
from trainer.ops.runtime import unoptimised
from trainer.records.snapshot import Snapshot, Trial
from trainer.records.training import TrainingRecord, part_path
from trainer.settings import choose
from trainer.training import schedules
from trainer.training.distribution import Cluster, cluster
from trainer.training.learner import Learner
from trainer.training.monitor import Monitor
from trainer.training.ranker import Ranker
from transforms.dataset import Dataset
from transforms.storage import files

SHORT_UPDATE = 50_000  # events


def fit(
    config: Config, dataset: Dataset, last: TrainingRecord | None, name: str
) -> tuple[Ranker, schedules.Trained]:
    """Updates `last`, or starts afresh.

    `name` marks the run's TensorBoard folder, and the file from which a killed run resumes.
    """
    trainers = cluster()
    settings = last.settings if last else choose(config, dataset)
    board = files.join(config.output, "tensorboard", name) if trainers.is_chief else None
    with closing(Monitor(board, last.curve if last else ())) as monitor:
        has_seed_item = config.log.seed_item is not None
        settled = last.settled(dataset) if last else None
        ranker = Ranker(Learner(dataset, settings, has_seed_item, trainers, monitor, settled), last)
        if last is None:
            saved = part_path(config.output, name, "progress")
            outcome = schedules.first_run(ranker, config.evaluate, saved, trainers.is_chief)
        else:
            learned = sum(examples for examples, _ in last.days.values())
            is_short = ranker.learner.counts.timeline.events - learned < SHORT_UPDATE
            with unoptimised() if is_short else nullcontext():
                outcome = schedules.update(ranker, last, config.evaluate)
        if settings.rescore:
            left_out = "left out, as it has not yet helped on this log"
            monitor.say(f"the second stage is {'in use' if ranker.scorer.helps else left_out}")
    return ranker, outcome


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
