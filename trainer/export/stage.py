"""The export stage: assemble a version, check it, and publish it."""

from contextlib import suppress
from itertools import product
from pathlib import Path
from typing import NamedTuple

from configs.config import Config
from configs.errors import PublishRefused, UserError
from trainer.export.assembly import assemble
from trainer.export.release import gate, publishing, quality
from trainer.records import checkpoints
from trainer.records.export import Export, Refusal, Search
from trainer.records.training import TrainingRecord
from trainer.status import (
    SURPLUS,
    check_export,
    current_training,
    export_inputs,
    export_pending,
    needs_only_a_copy,
    similarity_pending,
    training_pending,
)
from trainer.training.stage import without_erased
from transforms.columns import Catalogue
from transforms.dataset import Dataset
from transforms.runtime.progress import say
from transforms.storage import files, versions

FIRST_MODEL = "It is the first version, so there is none to compare it with."
SAME_MODEL = "It is the model of version {}, without the users who were erased."
ONLY_MODEL = (
    "It is published whatever its quality: version {} knows erased users, and cannot be exported "
    "again without them."
)


class Challenger(NamedTuple):
    """What a version is made of, and what it says where it is compared with no other."""

    training: TrainingRecord
    catalogue: Catalogue
    why_uncompared: str


def export(config: Config) -> None:
    check_export(config)
    pending, served = export_pending(config), Export.latest(config.output)
    if pending == SURPLUS:
        return publishing.tidy(config)
    dataset = Dataset.open(config.output)
    if reason := training_pending(config) or similarity_pending(config):
        raise UserError(f"Cannot export yet: {reason}. Run `towerline run`.")
    is_a_copy = served and needs_only_a_copy(config, served)
    if served and is_a_copy and publishing.covers_catalogue(config.output, served, dataset):
        record = publishing.republish(config, served)
        path = versions.path(config.output, record.version)
        return say(f"Published {path}: the same model, with today's catalogue and dislikes.")
    try:
        _publish(config, dataset, _latest(config, dataset), served)
    except PublishRefused as refusal:
        replace_if_erased(config)
        reason = f"Not published: {refusal} {publishing.keep_serving(config, dataset)}"
        evidence = refusal.evidence if isinstance(refusal, quality.QualityFell) else None
        refused = Refusal(inputs=export_inputs(config), reason=reason, evidence=evidence)
        refused.write(Refusal.path(config.output))
        raise PublishRefused(reason) from None
    files.remove(Refusal.path(config.output))


def replace_if_erased(config: Config) -> None:
    """For when no new model passes: a version that knows an erased user must go all the same.

    Its own checkpoint is exported again without them. Only failing that is the latest published,
    however it compares. Exact search steps in for an index that misses its recall.
    """
    output, dataset = config.output, Dataset.open(config.output)
    served = Export.latest(output)
    if served is None or not publishing.knows_erased(output):
        return publishing.tidy(config)  # An erasure may have been killed just after it published.
    challengers = []
    if (old := checkpoints.of(output, served)) and old.fits(dataset):
        with suppress(UserError):  # It is damaged, or the user's own layers have changed.
            # It has learned nothing of the items that came since, and could rank them first.
            catalogue = publishing.still_listed(output, served, dataset.catalogue())
            training = without_erased(output, dataset, old)
            challengers.append(Challenger(training, catalogue, SAME_MODEL.format(served.version)))
    if not training_pending(config):
        challengers.append(_latest(config, dataset, ONLY_MODEL.format(served.version)))
    exact = config.model_copy(update={"index": config.index.model_copy(update={"kind": "exact"})})
    for challenger, settings in product(challengers, (config, exact)):
        with suppress(UserError):
            return _publish(settings, dataset, challenger, None)


def _latest(config: Config, dataset: Dataset, why_uncompared: str = FIRST_MODEL) -> Challenger:
    return Challenger(current_training(config), dataset.catalogue(), why_uncompared)


def _publish(
    config: Config, dataset: Dataset, challenger: Challenger, served: Export | None
) -> None:
    with versions.staging(config.output) as staged:
        record = _checked(config, dataset, challenger, staged, served)
        publishing.publish(staged, record, config)
    search = record.search
    say(record.comparison)
    say(
        f"Published {versions.path(config.output, record.version)}: {search.items:,} items, "
        f"{search.kind} search, index recall {search.recall:.3f}, "
        f"{search.request_ms:.2f} ms a request."
    )


def _checked(
    config: Config, dataset: Dataset, challenger: Challenger, staged: Path, served: Export | None
) -> Export:
    """Fills the staged folder, and returns its record unless the gate refuses it."""
    training, catalogue, comparison = challenger
    items = int(catalogue.active.sum())
    if not items:
        raise UserError("The catalogue is empty, so there is nothing to serve. Check `items`.")
    tuning, expected = assemble(config, dataset, catalogue, staged, training)
    checked = gate.check(str(staged), expected, config.index.target_recall)

    search = Search(
        kind=tuning.kind,
        items=items,
        k=config.index.k,
        leaves=tuning.leaves,
        leaves_searched=tuning.ladders.recommend[0].depth,
        target_recall=config.index.target_recall,
        recall=checked.recall,
        requests=len(expected.queries),
        request_ms=checked.request_ms,
        search_ms=tuning.search_ms,
        exact_search_ms=tuning.exact_search_ms,
    )

    if served:
        comparison = quality.Comparison(config, dataset, training, checked.model, served).verdict()

    version = versions.next_number(config.output)
    return Export(
        version=version,
        model=version,
        checkpoint=training.fingerprint,
        inputs=export_inputs(config, training),
        erasures=publishing.erasures(dataset),
        learned_until=training.learned_until,
        search=search,
        quality=quality.on_trial(training.trial(), items),
        comparison=comparison,
    )
