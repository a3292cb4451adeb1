"""One run of training: a first one, or an update of a checkpoint."""

from contextlib import closing, nullcontext
from dataclasses import dataclass

import tensorflow as tf

from configs.config import Config
from trainer.inputs.queries import Queries
from trainer.model.weights import read_weights, stamped
from trainer.ops.runtime import unoptimised
from trainer.records.snapshot import Snapshot, Trial, packed
from trainer.records.training import Daily, Point, TrainingRecord, part_path
from trainer.settings import Settings, choose
from trainer.training import schedules
from trainer.training.distribution import Cluster, cluster
from trainer.training.learner import Learner
from trainer.training.monitor import Monitor
from trainer.training.ranker import Ranker, ranker_of
from transforms.dataset import Dataset
from transforms.storage import files
from transforms.storage.arrays import Arrays

SHORT_UPDATE = 50_000  # events


@dataclass(frozen=True)
class Fitted:
    settings: Settings
    learned_until: int
    best_epoch: int
    curve: list[Point]
    daily: list[Daily]
    parts: dict[str, Arrays]  # the checkpoint's files, by name


def fit(config: Config, dataset: Dataset, last: TrainingRecord | None, name: str) -> Fitted | None:
    """Updates `last`, or starts afresh. Only the chief gets a result.

    `name` marks the run's TensorBoard folder, and the file from which a killed run resumes.
    """
    trainers = cluster()
    settings = last.settings if last else choose(config, dataset)
    board = files.join(config.output, "tensorboard", name) if trainers.is_chief else None
    with closing(Monitor(board, last.curve if last else ())) as monitor:
        has_seed_item = config.log.seed_item is not None
        settled = last.settled(dataset) if last else None
        learner = Learner(dataset, settings, has_seed_item, trainers, monitor, settled)
        ranker = _restored(learner, last)
        if last is None:
            saved = part_path(config.output, name, "progress")
            outcome = schedules.first_run(ranker, config.evaluate, saved, trainers.is_chief)
        else:
            learned = sum(examples for examples, _ in last.days.values())
            is_short = learner.counts.timeline.events - learned < SHORT_UPDATE
            with unoptimised() if is_short else nullcontext():
                outcome = schedules.update(ranker, last, config.evaluate)
    parts = _parts(ranker, outcome.snapshot, outcome.trial)
    if not trainers.is_chief:
        return None
    return Fitted(
        settings,
        schedules.end_of(dataset),
        outcome.best_epoch,
        monitor.curve,
        outcome.daily,
        parts,
    )


def _parts(ranker: Ranker, snapshot: Snapshot, trial: Trial) -> dict[str, Arrays]:
    learner = ranker.learner
    parts = {
        "weights": stamped(learner.optimiser.state() | ranker.state()),
        "snapshot": packed(snapshot),
        "trial": packed(trial),
    }
    if learner.settled:
        parts["settled"] = learner.settled.packed()
    return parts


def _restored(learner: Learner, record: TrainingRecord | None) -> Ranker:
    weights = read_weights(record.file("weights")) if record else {}
    if weights:
        learner.optimiser.restore(weights)
    return ranker_of(learner, weights)


def score(
    config: Config, dataset: Dataset, record: TrainingRecord, queries: Queries
) -> tuple[Snapshot, Trial]:
    """How a checkpoint ranks queries. It neither learns nor counts anything after its own end."""
    ranker = _alone(dataset, record)
    ranker.learner.count_until(record.learned_until)
    depth = max(config.evaluate.k)
    return ranker.snapshot(queries, record.learned_until, depth, record.frequencies())


def parts_without_erased(dataset: Dataset, record: TrainingRecord) -> dict[str, Arrays]:
    """A checkpoint's files without the users who were erased since. It learns nothing."""
    ranker, erased = _alone(dataset, record), dataset.erased_users
    schedules.resume(ranker.learner, record)
    return _parts(ranker, record.snapshot().without(erased), record.trial().without(erased))


def _alone(dataset: Dataset, record: TrainingRecord) -> Ranker:
    """A checkpoint's model, in this process and with no curves."""
    alone, settled = Cluster(tf.distribute.get_strategy()), record.settled(dataset)
    learner = Learner(dataset, record.settings, record.has_seed_item, alone, Monitor(None), settled)
    return _restored(learner, record)
