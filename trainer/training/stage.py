"""The training stage: from the data set, and a checkpoint where one fits, to a new checkpoint."""

from contextlib import closing, nullcontext

from configs.config import Config
from configs.errors import UserError
from configs.section import fingerprint
from trainer.ops.runtime import unoptimised
from trainer.records import checkpoints
from trainer.records.changes import apart_from_stock, days_after_erasure
from trainer.records.snapshot import Snapshot, Trial, packed
from trainer.records.training import Rollback, TrainingRecord, part_path
from trainer.settings import choose, config_fingerprint
from trainer.status import has_learned, training_start
from trainer.training import schedules
from trainer.training.distribution import cluster
from trainer.training.learner import Learner
from trainer.training.monitor import Monitor
from trainer.training.ranker import Ranker, alone
from transforms.dataset import Dataset
from transforms.runtime.progress import say
from transforms.storage import files
from transforms.storage.arrays import Arrays, write_arrays

SHORT_UPDATE = 50_000  # events


def train(config: Config) -> None:
    dataset = Dataset.open(config.output)
    if reason := dataset.manifest.unapplied:
        raise UserError(f"The shards are out of date, as {reason}. Run `towerline run`.")
    last = training_start(config, dataset).checkpoint
    if last and last.config != config_fingerprint(config):
        say(
            "  The config's model settings were rolled back, so the earlier ones go on. "
            "Change them, or delete the `checkpoints` folder, to train with the config's."
        )
    record = trained(config, dataset, last)
    if record:
        checkpoints.make_latest(config.output, record)


def trained(config: Config, dataset: Dataset, last: TrainingRecord | None) -> TrainingRecord | None:
    """Writes a checkpoint's files to the config's output. Only the chief gets their record."""
    if last and has_learned(last, dataset):
        return last if cluster().is_chief else None
    name = fingerprint(config_fingerprint(config), dataset.fingerprint, last and last.fingerprint)
    ranker, outcome = fit(config, dataset, last, name)
    parts = _parts(ranker, outcome.snapshot, outcome.trial)
    if not cluster().is_chief:
        return None
    record = TrainingRecord(
        fingerprint=name,
        config=last.config if last else config_fingerprint(config),
        rollback=Rollback(config=last.rollback.config if last else ""),
        parent=last.fingerprint if last else "",
        origin=last.first_run if last else "",
        dataset=dataset.fingerprint,
        apart_from_stock=apart_from_stock(dataset),
        lineage=dataset.lineage,
        erasures=dataset.manifest.settings["erased"],
        settings=ranker.learner.settings,
        has_seed_item=config.log.seed_item is not None,
        learned_until=schedules.end_of(dataset),
        first_run_events=last.first_run_events if last else sum(d.examples for d in dataset.days),
        best_epoch=outcome.best_epoch,
        days={day.name: (day.examples, day.fingerprint) for day in dataset.days},
        taken_out=dataset.taken_out,
        curve=ranker.learner.monitor.curve,
        daily=outcome.daily,
        sizes=_written(config.output, name, parts),
    )
    return record.kept_in(config.output)


def without_erased(output: str, dataset: Dataset, old: TrainingRecord) -> TrainingRecord:
    """Stores a copy of a checkpoint that knows no erased user. The latest one stays the latest."""
    erasures = dataset.manifest.settings["erased"]
    name = fingerprint(old.fingerprint, erasures)
    ranker, erased = alone(dataset, old), dataset.erased_users
    schedules.resume(ranker.learner, old)
    parts = _parts(ranker, old.snapshot().without(erased), old.trial().without(erased))
    changes = {
        "fingerprint": name,
        "parent": old.fingerprint,
        "origin": old.first_run,
        "erasures": erasures,
        "days": days_after_erasure(dataset, old),
        "sizes": _written(output, name, parts),
    }
    record = old.model_copy(update=changes)
    checkpoints.keep(output, record)
    return record


def _parts(ranker: Ranker, snapshot: Snapshot, trial: Trial) -> dict[str, Arrays]:
    """A checkpoint's files, by name."""
    parts = {"weights": ranker.weights(), "snapshot": packed(snapshot), "trial": packed(trial)}
    if settled := ranker.learner.settled:
        parts["settled"] = settled.packed()
    return parts


def _written(output: str, name: str, parts: dict[str, Arrays]) -> dict[str, int]:
    """Writes a checkpoint's files, and returns their sizes."""
    return {part: write_arrays(part_path(output, name, part), parts[part]) for part in parts}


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
