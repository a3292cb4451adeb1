"""Goes back to the previous model: in the serving folder, and in training. Imports no TensorFlow.

The caller holds the days of `days_learned_since` before it calls `roll_back`. In that order, a run
that follows a killed rollback cannot learn them again.
"""

from configs.config import Config
from configs.errors import UserError
from trainer.export.release import publishing
from trainer.records import checkpoints
from trainer.records.export import Export, Refusal
from trainer.records.training import Rollback, TrainingRecord
from trainer.status import BESIDE_WEIGHTS, export_inputs
from transforms.dataset import Dataset
from transforms.runtime.progress import say
from transforms.storage import files, versions

LATE_SHARE = 0.2
"""A day that the older model knew is not held for having grown by less than this, unless that
is all that the newer model learned."""


def previous(output: str) -> Export:
    """The version to go back to."""
    versions.newest(output)
    *older, current = Export.all(output)
    earlier = [record for record in older if record.model < current.model]
    if not earlier:
        raise UserError(
            f"{versions.base_path(output)} holds no model older than version {current.version}. "
            "Older ones go beyond `publish.keep`, and when a user is erased."
        )
    if earlier[-1].erasures != publishing.erasures(Dataset.open(output)):
        raise UserError(
            f"Version {earlier[-1].version} knows a user who has been erased since, so it cannot "
            "be served again. Mend the data or the config, and run `towerline run`."
        )
    return earlier[-1]


def days_learned_since(output: str, target: Export) -> list[str]:
    """The days that the served model learned, and the target did not know as they are now."""
    dataset, current = Dataset.open(output), Export.all(output)[-1]
    if not dataset.timed:
        return []
    days = [day for day in dataset.days if day.first_time < current.learned_until]
    checkpoint = _usable_checkpoint(output, target, dataset)
    if checkpoint is None:
        return [day.name for day in days if day.first_time >= target.learned_until]
    changed: list[str] = []
    only_grew: list[str] = []
    for day in days:
        learned, known = checkpoint.days.get(day.name, (0, ""))
        if day.fingerprint != known:
            grew_a_little = learned < day.examples < (1 + LATE_SHARE) * learned
            (only_grew if grew_a_little else changed).append(day.name)
    return changed or only_grew


def roll_back(config: Config, target: Export, held: list[str]) -> Export:
    """Serves the target's model again, and deletes the current one. Returns the new record."""
    output, current = config.output, Export.all(config.output)[-1]
    dataset, latest = Dataset.open(output), TrainingRecord.latest(output)
    checkpoint = _usable_checkpoint(output, target, dataset)
    rejected = checkpoints.of(output, current) or latest
    unchanged = {key: value for key, value in current.held_to.items() if key not in BESIDE_WEIGHTS}
    rollback = Rollback(
        config=rejected.config if rejected else "",
        held=held,
        dataset="" if dataset.timed else dataset.fingerprint,
        inputs=unchanged,
    )
    if checkpoint:
        checkpoints.make_latest(output, checkpoint.model_copy(update={"rollback": rollback}))
        target = target.model_copy(update={"checkpoint": checkpoint.fingerprint})
    rollback.inputs["events"] = export_inputs(config)["events"]  # Of the checkpoint that goes on.
    record = publishing.republish(config, target.model_copy(update={"rollback": rollback}))
    files.remove(Refusal.path(output))
    say(
        f"Version {record.version} serves the model of version {record.model} again"
        f"{publishing.without_removed(record)}."
    )
    if held:
        say(f"Held until you accept or mend them: {', '.join(held)}.")
    if not dataset.timed:
        say("A log without times has no days to hold. Withdraw any bad file before the next run.")
    if checkpoint:
        say("Training will resume from its checkpoint.")
    else:
        say(
            "Training cannot resume from it: its checkpoint is gone, or the data set was rebuilt. "
            "Held days are unlearned all the same, but undo any bad change to the config."
        )
    return record


def _usable_checkpoint(output: str, target: Export, dataset: Dataset) -> TrainingRecord | None:
    checkpoint = checkpoints.of(output, target)
    return checkpoint if checkpoint and checkpoint.fits(dataset) else None
