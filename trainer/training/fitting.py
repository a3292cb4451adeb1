"""One run of training: a first one, or an update of a checkpoint."""

from contextlib import closing
from dataclasses import dataclass

from configs.config import Config
from trainer.settings import Settings, choose
from trainer.training import schedules
from trainer.training.archive import Arrays, read_arrays
from trainer.training.distribution import cluster
from trainer.training.learner import Learner
from trainer.training.monitor import Monitor
from trainer.training.record import Daily, Point, TrainingRecord, part_path
from trainer.training.snapshot import packed
from transforms.dataset import Dataset
from transforms.storage import files


@dataclass(frozen=True)
class Fitted:
    settings: Settings
    learned_until: int
    best_epoch: int
    trend_weight: float
    curve: list[Point]
    daily: list[Daily]
    parts: dict[str, Arrays]  # the checkpoint's files, by name


def fit(config: Config, dataset: Dataset, last: TrainingRecord | None, name: str) -> Fitted | None:
    """Updates `last`, or starts afresh. Only the chief gets a result.

    `name` marks the run's TensorBoard folder, and the file from which a killed run resumes.
    """
    trainers, limit = cluster(), config.evaluate.queries
    settings = last.settings if last else choose(config, dataset)
    board = files.join(config.output, "tensorboard", name) if trainers.is_chief else None
    with closing(Monitor(board, last.curve if last else ())) as monitor:
        learner = Learner(dataset, settings, config.log.seed_item is not None, trainers, monitor)
        if last is None:
            saved = part_path(config.output, name, "progress")
            outcome = schedules.first_run(learner, limit, saved, trainers.is_chief)
        else:
            learner.optimiser.restore(read_arrays(last.file("weights")))
            outcome = schedules.update(learner, last, limit)
    parts = {
        "weights": learner.optimiser.state(),
        "snapshot": packed(outcome.snapshot),
        "trial": packed(outcome.trial),
    }
    if not trainers.is_chief:
        return None
    return Fitted(
        settings,
        schedules.end_of(dataset),
        outcome.best_epoch,
        learner.trend_weight,
        monitor.curve,
        outcome.daily,
        parts,
    )
