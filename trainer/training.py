"""The training stage: from the data set, and the last checkpoint where it fits, to a new one."""

import re
from contextlib import closing

from configs.config import Config
from configs.section import fingerprint
from trainer import schedules, status
from trainer.distribution import cluster
from trainer.learner import Learner
from trainer.monitor import Monitor
from trainer.record import (
    FOLDER,
    TrainingRecord,
    packed,
    part_path,
    read_arrays,
    write_arrays,
)
from trainer.settings import choose, config_fingerprint
from transforms import files
from transforms.dataset import Dataset

_OURS = re.compile(r"/\.?[0-9a-f]{16}\.(weights|snapshot|trial|progress)\.npz(\.\w+\.partial)?$")


def train(config: Config) -> None:
    trainers = cluster()
    dataset = Dataset.open(config.output)
    last = TrainingRecord.latest(config.output)
    if last is not None and status.restart_reason(config, dataset, last):
        last = None
    name = fingerprint(config_fingerprint(config), dataset.fingerprint, last and last.fingerprint)
    events = sum(day.examples for day in dataset.days)
    settings = last.settings if last else choose(config, dataset)
    has_seed_item = config.log.seed_item is not None
    board = files.join(config.output, "tensorboard", name) if trainers.is_chief else None
    with closing(Monitor(board, last.curve if last else ())) as monitor:
        learner = Learner(dataset, settings, has_seed_item, trainers, monitor)
        if last is None:
            saved = part_path(config.output, name, "progress")
            outcome = schedules.first_run(
                learner, config.evaluate.queries, saved, trainers.is_chief
            )
        else:
            learner.optimiser.restore(read_arrays(last.file("weights")))
            outcome = schedules.update(learner, last, config.evaluate.queries)
    parts = {
        "weights": learner.optimiser.state(),
        "snapshot": packed(outcome.snapshot),
        "trial": packed(outcome.trial),
    }
    if not trainers.is_chief:
        return
    TrainingRecord(
        fingerprint=name,
        config=config_fingerprint(config),
        dataset=dataset.fingerprint,
        lineage=dataset.lineage,
        settings=settings,
        has_seed_item=has_seed_item,
        learned_until=schedules.end_of(dataset),
        first_run_events=last.first_run_events if last else events,
        best_epoch=outcome.best_epoch,
        trend_weight=learner.trend_weight,
        days={day.name: (day.examples, day.fingerprint) for day in dataset.days},
        curve=monitor.curve,
        daily=outcome.daily,
        sizes={p: write_arrays(part_path(config.output, name, p), a) for p, a in parts.items()},
    ).write(TrainingRecord.path(config.output))
    # Older checkpoints go, and what killed runs left, but nothing that is not ours.
    kept = {part_path(config.output, name, part) for part in parts}
    files.remove(
        *filter(_OURS.search, files.listing(files.join(config.output, FOLDER)).keys() - kept)
    )
