"""Whether training is due, and whether it can build on the checkpoint. Imports no TensorFlow."""

from configs.config import Config
from configs.errors import UserError
from trainer.settings import config_fingerprint
from trainer.training.record import FOLDER, TrainingRecord
from transforms.dataset import Dataset, Day
from transforms.storage import files
from transforms.storage.manifest import Manifest


def pending(config: Config) -> str | None:
    manifest, record = Manifest.latest(config.output), TrainingRecord.latest(config.output)
    if manifest is None or record is None:
        return "there is no model yet"
    dataset = Dataset(config.output, manifest)
    if reason := restart_reason(config, dataset, record):
        return reason
    return "the data changed" if record.dataset != dataset.fingerprint else None


def current(config: Config) -> TrainingRecord:
    """The model's record, for a stage that needs it to be up to date."""
    record, reason = TrainingRecord.latest(config.output), pending(config)
    if record is None or reason:
        raise UserError(f"Training is due, as {reason}. Run `towerline train` first.")
    return record


def restart_reason(config: Config, dataset: Dataset, record: TrainingRecord) -> str | None:
    """Why the model must be trained from scratch. None where an update will do."""
    if record.config != config_fingerprint(config):
        return "the model's settings changed"
    if (record.lineage, record.settings.history) != (dataset.lineage, dataset.history):
        return "the data set was rebuilt"
    stored = files.listing(files.join(config.output, FOLDER))
    for part, size in record.sizes.items():
        if stored.get(record.file(part)) != size:
            return f"{record.file(part)} is damaged or missing"
    events = sum(day.examples for day in dataset.days)
    if events > 2 * record.first_run_events:
        return "the log has more than doubled since the model's settings were chosen"
    changed = sum(day.examples for day in changed_days(dataset, record))
    # Without times, new events fall among the old ones, and no hold-out would be unseen.
    if changed > (events / 2 if dataset.timed else 0):
        return "most of what the model learned from has changed"
    return None


def changed_days(dataset: Dataset, record: TrainingRecord) -> list[Day]:
    """The days that the model has passed, and that have since had events added or corrected.

    A day that only lost events has nothing to teach. One that only went on is not a past day.
    """
    changed = []
    for day in dataset.days:
        events, fingerprint = record.days.get(day.name, (0, ""))
        if day.first_time >= record.learned_until or day.fingerprint == fingerprint:
            continue
        if dataset.timed and day.last_time >= record.learned_until:
            if len(dataset.interactions(day.first_time, record.learned_until).time) > events:
                changed.append(day)
        elif day.examples >= events or not dataset.timed:
            changed.append(day)
    return changed
