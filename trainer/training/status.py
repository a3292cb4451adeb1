"""Whether training is due, and which checkpoint it can build on. Imports no TensorFlow."""

from typing import NamedTuple

from configs.config import Config
from configs.errors import UserError
from trainer.settings import config_fingerprint
from trainer.training.record import FOLDER, TrainingRecord
from trainer.training.resuming import checkpoints
from trainer.training.resuming.changes import (
    apart_from_stock,
    changed_days,
    mended_days,
    withdrawn_days,
)
from transforms.dataset import Dataset
from transforms.storage import files
from transforms.storage.manifest import Manifest

NO_MODEL = "there is no model yet"


class Start(NamedTuple):
    checkpoint: TrainingRecord | None  # None: from scratch
    reason: str | None  # None: the model is up to date


def pending(config: Config) -> str | None:
    """Why training must run, or None when the model is current."""
    manifest = Manifest.latest(config.output)
    return start(config, Dataset(config.output, manifest)).reason if manifest else NO_MODEL


def current(config: Config) -> TrainingRecord:
    """The model's record, for a stage that needs it to be up to date."""
    record, reason = TrainingRecord.latest(config.output), pending(config)
    if record is None or reason:
        raise UserError(f"Training is due, as {reason}. Run `towerline train` first.")
    return record


def start(config: Config, dataset: Dataset) -> Start:
    """The newest checkpoint that an update can build on."""
    latest = TrainingRecord.latest(config.output)
    if latest is None:
        return Start(None, NO_MODEL)
    reason = _obstacle(config, dataset, latest)
    if reason is None:
        return Start(latest, None if has_learned(latest, dataset) else "the data changed")
    for kept in checkpoints.kept(config.output):
        if _obstacle(config, dataset, kept) is None:
            return Start(kept, f"{reason}, so training goes back to an earlier checkpoint")
    return Start(None, reason)


def has_learned(record: TrainingRecord, dataset: Dataset) -> bool:
    if dataset.fingerprint in (record.dataset, record.rollback.dataset):
        return True
    return record.apart_from_stock == apart_from_stock(dataset)


def _obstacle(config: Config, dataset: Dataset, record: TrainingRecord) -> str | None:
    """Why no update can build on this checkpoint."""
    if config_fingerprint(config) not in (record.config, record.rollback.config):
        return "the model's settings changed"
    if not record.fits(dataset):
        return "the data set was rebuilt"
    stored = files.listing(files.join(config.output, FOLDER))
    for part, size in record.sizes.items():
        if stored.get(record.file(part)) != size:
            return f"{record.file(part)} is damaged or missing"
    if dataset.fingerprint in (record.dataset, record.rollback.dataset):
        return None
    if days := sorted({*withdrawn_days(dataset, record), *mended_days(dataset, record)}):
        others = f" and {len(days) - 1:,} more" * (len(days) > 1)
        return f"events of {days[0]}{others} must be unlearned"
    events = sum(day.examples for day in dataset.days)
    if events > 2 * record.first_run_events:
        return "the log has more than doubled since the model's settings were chosen"
    changed = sum(day.examples for day in changed_days(dataset, record))
    # Without times, new events fall among the old ones, and no hold-out would be unseen.
    if changed > (events / 2 if dataset.timed else 0):
        return "most of what the model learned from has changed"
    return None
