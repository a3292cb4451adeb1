"""Whether the served version is current, and whether a config can be exported at all."""

from importlib.util import find_spec

from configs.config import Config
from configs.errors import UserError
from configs.section import fingerprint
from configs.sections.tables import Feature
from trainer.export.release.publishing import (
    catalogue_input,
    has_attributes,
    lacks_dislikes,
    surplus,
)
from trainer.export.release.record import (
    NEW_CATALOGUE,
    NEW_EVENTS,
    NEW_LISTS,
    NEW_MODEL,
    Export,
    Refusal,
)
from trainer.similar.record import Similarity
from trainer.training.record import TrainingRecord
from transforms.runtime.environment import has_scann_op
from transforms.storage.manifest import Manifest

SURPLUS = "the serving folder holds versions that are no longer wanted"
QUERY_INPUTS = ("user_id", "history", "seed_item", "k", "exclude", "require")


def has_scann() -> bool:
    return find_spec("scann") is not None


def check(config: Config) -> None:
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


def inputs(config: Config, training: TrainingRecord | None = None) -> dict[str, str]:
    """Fingerprints of what an export is made of, by the reason that a change in each gives.

    `training` is the checkpoint to export, if that is not the latest.
    """
    manifest = Manifest.latest(config.output)
    training = training or TrainingRecord.latest(config.output)
    similarity = Similarity.latest(config.output) if config.similar.labels else None
    return {
        "a user was erased": fingerprint(manifest and manifest.settings["erased"]),
        NEW_MODEL: fingerprint(training and training.fingerprint),
        NEW_EVENTS: fingerprint(training and (training.first_run, sorted(training.days.items()))),
        NEW_LISTS: fingerprint(similarity and similarity.fingerprint),
        "the `index` settings changed": fingerprint(config.index),
        "`publish.pasts` changed": fingerprint(config.publish.pasts),
        "`exclude_seen` or `seed` changed": fingerprint(config.exclude_seen, config.seed),
        NEW_CATALOGUE: catalogue_input(config, manifest),  # Last, as it alone needs no new index.
    }


def pending(config: Config) -> str | None:
    """Why a new version must be exported, or None when the served one is current.

    A version is held only to the inputs that it lists, and a rollback lists fewer.
    """
    export = Export.latest(config.output)
    if export is None:
        return "no version has been published"
    if config.items and config.items.filters and not has_attributes(config.output, export):
        return "the served version has no `items.filters`"
    if lacks_dislikes(config.output, export):
        return "the served version knows of no dislikes"
    changes = (why for why, now in inputs(config).items() if export.inputs.get(why, now) != now)
    return next(changes, None) or (SURPLUS if surplus(config) else None)


def refusal(config: Config) -> str | None:
    """Why the gate refused the current model, if it did."""
    refused = Refusal.latest(config.output)
    return (
        refused.reason if refused and refused.inputs == inputs(config) and pending(config) else None
    )
