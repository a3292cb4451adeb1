"""What each of the trainer's stages is made from, and so whether it has work.

A stage's record holds a fingerprint of each input, under a key that never changes.
"""

from typing import NamedTuple

import pyarrow.compute as pc

from configs.config import Config
from configs.errors import UserError
from configs.section import changed_keys, fingerprint
from configs.sections.tables import Feature
from trainer.records import checkpoints
from trainer.records.changes import apart_from_stock, changed_days, mended_days, withdrawn_days
from trainer.records.evaluation import Evaluation
from trainer.records.export import Export, Refusal, surplus
from trainer.records.labels import read_judgements, require_seeds
from trainer.records.similarity import Similarity
from trainer.records.training import FOLDER, TrainingRecord
from trainer.settings import config_fingerprint
from transforms.cooccurrence.stored import counts_fingerprint
from transforms.dataset import Dataset
from transforms.runtime.environment import has_scann, has_scann_op
from transforms.storage import files, versions
from transforms.storage.manifest import Manifest

NO_MODEL = "there is no model yet"
REASONS = {
    "evaluation": "the model or the `evaluate` settings changed",
    "similarity": "the labels, the data, the model or the `similar` settings changed",
    "erasures": "a user was erased",
    "model": "the model changed",
    "events": "the model has learned other events",
    "lists": "the similar items changed",
    "index": "the `index` settings changed",
    "pasts": "`publish.pasts` changed",
    "seed": "`exclude_seen` or `seed` changed",
    "catalogue": "the catalogue changed",
    "dislikes": "the users' dislikes changed",
}
"""By input: what a run says when it has changed."""
BESIDE_WEIGHTS = ("catalogue", "dislikes")
"""The inputs that a copy of a version can take in."""
SURPLUS = "the serving folder holds versions that are no longer wanted"
QUERY_INPUTS = ("user_id", "history", "seed_item", "k", "exclude", "require")


class Start(NamedTuple):
    checkpoint: TrainingRecord | None  # None: from scratch
    reason: str | None  # None: the model is up to date


def training_pending(config: Config) -> str | None:
    """Why training must run, or None when the model is current."""
    manifest = Manifest.latest(config.output)
    return training_start(config, Dataset(config.output, manifest)).reason if manifest else NO_MODEL


def current_training(config: Config) -> TrainingRecord:
    """The model's record, for a stage that needs it to be up to date."""
    record, reason = TrainingRecord.latest(config.output), training_pending(config)
    if record is None or reason:
        raise UserError(f"Training is due, as {reason}. Run `towerline train` first.")
    return record


def training_start(config: Config, dataset: Dataset) -> Start:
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


def evaluation_inputs(config: Config, training: TrainingRecord) -> str:
    return fingerprint(training.fingerprint, config.evaluate, config.exclude_seen, config.seed)


def similarity_inputs(config: Config, training: TrainingRecord) -> str:
    return fingerprint(
        counts_fingerprint(config, Dataset.open(config.output)),
        training.fingerprint,
        read_judgements(config.similar.labels or "").to_pydict(),
        config.similar.preset,
        config.similar.candidates,
        config.index.k,
    )


def export_inputs(config: Config, training: TrainingRecord | None = None) -> dict[str, str]:
    """`training` is the checkpoint to export, if that is not the latest."""
    manifest = Manifest.latest(config.output)
    training = training or TrainingRecord.latest(config.output)
    similarity = Similarity.latest(config.output) if config.similar.labels else None
    return {
        "erasures": fingerprint(manifest and manifest.settings["erased"]),
        "model": fingerprint(training and training.fingerprint),
        "events": fingerprint(training and (training.first_run, sorted(training.days.items()))),
        "lists": fingerprint(similarity and similarity.fingerprint),
        "index": fingerprint(config.index),
        "pasts": fingerprint(config.publish.pasts),
        "seed": fingerprint(config.exclude_seen, config.seed),
        "catalogue": fingerprint(config.items and manifest and manifest.catalogue_fingerprint),
        "dislikes": fingerprint(manifest and manifest.dislikes and manifest.dislikes.digest),
    }


def evaluation_pending(config: Config) -> str | None:
    training, record = TrainingRecord.latest(config.output), Evaluation.latest(config.output)
    if training is None or record is None:
        return "the model has not been evaluated"
    return _reason(
        {"evaluation": record.fingerprint}, evaluation=evaluation_inputs(config, training)
    )


def similarity_pending(config: Config) -> str | None:
    if not config.similar.labels:
        return None
    training, record = TrainingRecord.latest(config.output), Similarity.latest(config.output)
    if training is None or record is None:
        return "the item-to-item lists have not been fitted"
    return _reason(
        {"similarity": record.fingerprint}, similarity=similarity_inputs(config, training)
    )


def export_pending(config: Config) -> str | None:
    served = Export.latest(config.output)
    if served is None:
        return "no version has been published"
    if config.items and config.items.filters and not served.has(config.output, versions.ATTRIBUTES):
        return "the served version has no `items.filters`"
    return _reason(served.held_to, **export_inputs(config)) or (
        SURPLUS if surplus(config) else None
    )


def needs_only_a_copy(config: Config, served: Export) -> bool:
    """Whether all that has changed lies beside the version's weights and index."""
    now = export_inputs(config)
    changed = changed_keys(now | served.held_to, now)
    return bool(changed) and set(changed) <= set(BESIDE_WEIGHTS)


def refusal(config: Config) -> str | None:
    """Why the gate refused the current model, if it did."""
    refused = Refusal.latest(config.output)
    if refused and not _reason(refused.inputs, **export_inputs(config)) and export_pending(config):
        return refused.reason
    return None


def _reason(then: dict[str, str], **now: str) -> str | None:
    """An input that the record does not list is no reason."""
    return next((REASONS[key] for key in changed_keys(now | then, now)), None)


def check_labels(config: Config) -> None:
    """What can be said of the labels before any long work: they can be read, and may be enough."""
    if path := config.similar.labels:
        judgements = read_judgements(path)
        seeds = pc.count_distinct(judgements.filter(judgements["relevant"])["seed"]).as_py()
        require_seeds(path, seeds, "Mark relevant items with 1 in column 'relevant'.")


def check_export(config: Config) -> None:
    """Whether the config can be exported at all."""
    kind = config.index.kind
    if kind.startswith("scann") and not has_scann():
        raise UserError(
            f"`index.kind: {kind}` needs ScaNN, which exists for Linux alone. Set it to `auto`."
        )
    if kind == "scann-op" and not has_scann_op():
        raise UserError(
            "`index.kind: scann-op` needs ScaNN's TensorFlow op, which loads under TensorFlow 2.20 "
            "alone. `make scann-op` builds that environment. Or set `index.kind: scann`, which "
            "also runs in stock TF Serving."
        )
    optional = ["recent"] * config.publish.pasts
    optional += ["history_events", "recent_events"] * bool(config.log.event)
    _check_names("log.context", config.log.context, (*QUERY_INPUTS, *optional))
    _check_names("items.features", config.items.features if config.items else {}, ("item_id",))


def _check_names(section: str, features: dict[str, Feature], taken: tuple[str, ...]) -> None:
    for name in (*features, *(feature.weights for feature in features.values())):
        if name in taken:
            raise UserError(
                f"`{section}` uses the column {name!r}, and the served model has an input of that "
                "name already. Rename the column, or leave it out."
            )
