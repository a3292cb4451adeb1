"""The training stage: from the data set, and the last checkpoint where it fits, to a new one."""

import re

from configs.config import Config
from configs.section import fingerprint
from trainer.settings import config_fingerprint
from trainer.training import status
from trainer.training.archive import write_arrays
from trainer.training.fitting import fit
from trainer.training.record import FOLDER, TrainingRecord, part_path
from transforms.dataset import Dataset
from transforms.storage import files

_OURS = re.compile(r"/\.?[0-9a-f]{16}\.(weights|snapshot|trial|progress)\.npz(\.\w+\.partial)?$")


def train(config: Config) -> None:
    dataset = Dataset.open(config.output)
    last = TrainingRecord.latest(config.output)
    if last is not None and status.restart_reason(config, dataset, last):
        last = None
    name = fingerprint(config_fingerprint(config), dataset.fingerprint, last and last.fingerprint)
    events = sum(day.examples for day in dataset.days)
    fitted = fit(config, dataset, last, name)
    if fitted is None:
        return
    TrainingRecord(
        fingerprint=name,
        config=config_fingerprint(config),
        dataset=dataset.fingerprint,
        lineage=dataset.lineage,
        settings=fitted.settings,
        has_seed_item=config.log.seed_item is not None,
        learned_until=fitted.learned_until,
        first_run_events=last.first_run_events if last else events,
        best_epoch=fitted.best_epoch,
        trend_weight=fitted.trend_weight,
        days={day.name: (day.examples, day.fingerprint) for day in dataset.days},
        curve=fitted.curve,
        daily=fitted.daily,
        sizes={
            p: write_arrays(part_path(config.output, name, p), a) for p, a in fitted.parts.items()
        },
    ).write(TrainingRecord.path(config.output))
    # Older checkpoints go, and what killed runs left, but nothing that is not ours.
    kept = {part_path(config.output, name, part) for part in fitted.parts}
    files.remove(
        *filter(_OURS.search, files.listing(files.join(config.output, FOLDER)).keys() - kept)
    )
