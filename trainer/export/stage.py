"""The export stage: assemble a version, check it, and publish it."""

from contextlib import suppress
from itertools import product
from pathlib import Path

from configs.config import Config
from configs.errors import PublishRefused, UserError
from trainer.export import status
from trainer.export.assembly import assemble
from trainer.export.release import gate, publishing, quality
from trainer.export.release.record import NEW_CATALOGUE, Export, Refusal, Search
from trainer.export.requests import Names
from trainer.similar import status as similar_status
from trainer.training import status as training_status
from trainer.training.record import TrainingRecord
from trainer.training.resuming import checkpoints
from trainer.training.stage import without_erased
from transforms.dataset import Dataset
from transforms.runtime.progress import say
from transforms.storage import files, versions

FIRST_MODEL = "It is the first version, so there is none to compare it with."
SAME_MODEL = "It is the model of version {}, without the users who were erased."
ONLY_MODEL = (
    "It is published whatever its quality: version {} knows erased users, and cannot be exported "
    "again without them."
)


def export(config: Config) -> None:
    status.check(config)
    pending, served = status.pending(config), Export.latest(config.output)
    if pending == status.SURPLUS:
        return publishing.tidy(config)
    dataset = Dataset.open(config.output)
    if reason := training_status.pending(config) or similar_status.pending(config):
        raise UserError(f"Cannot export yet: {reason}. Run `towerline run`.")
    is_restock = pending == NEW_CATALOGUE
    if served and is_restock and publishing.covers_catalogue(config.output, served, dataset):
        record = publishing.republish(config, served, served.inputs)
        path = versions.path(config.output, record.version)
        return say(f"Published {path}: the same model and index, with today's catalogue.")
    try:
        _publish(config, dataset, training_status.current(config), served)
    except PublishRefused as refusal:
        replace_if_erased(config)
        reason = f"Not published: {refusal} {publishing.keep_serving(config, dataset)}"
        evidence = refusal.evidence if isinstance(refusal, quality.QualityFell) else None
        refused = Refusal(inputs=status.inputs(config), reason=reason, evidence=evidence)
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
    models: list[tuple[TrainingRecord, str]] = []
    if (old := checkpoints.of(output, served)) and old.fits(dataset):
        with suppress(UserError):  # It is damaged, or the user's own layers have changed.
            models.append((without_erased(output, dataset, old), SAME_MODEL))
    if not training_status.pending(config):
        models.append((training_status.current(config), ONLY_MODEL))
    exact = config.model_copy(update={"index": config.index.model_copy(update={"kind": "exact"})})
    for (training, why), settings in product(models, (config, exact)):
        with suppress(PublishRefused):
            return _publish(settings, dataset, training, None, why.format(served.version))


def _publish(
    config: Config,
    dataset: Dataset,
    training: TrainingRecord,
    rival: Export | None,
    why_no_rival: str = FIRST_MODEL,
) -> None:
    with versions.staging(config.output) as staged:
        record = _checked(config, dataset, training, staged, rival, why_no_rival)
        publishing.publish(staged, record, config)
    search = record.search
    say(record.comparison)
    say(
        f"Published {versions.path(config.output, record.version)}: {search.items:,} items, "
        f"{search.kind} search, index recall {search.recall:.3f}, "
        f"{search.request_ms:.2f} ms a request."
    )


def _checked(
    config: Config,
    dataset: Dataset,
    training: TrainingRecord,
    staged: Path,
    rival: Export | None,
    why_no_rival: str,
) -> Export:
    """Fills the staged folder, and returns its record unless the gate refuses it."""
    catalogue = dataset.catalogue()
    items = int(catalogue.active.sum())
    if not items:
        raise UserError("The catalogue is empty, so there is nothing to serve. Check `items`.")
    has_seed_item = config.log.seed_item is not None
    names = Names(dataset.ids("users"), catalogue.ids, has_seed_item, dataset.event_types)
    tuning, expected = assemble(config, dataset, catalogue, names, staged, training)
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

    comparison = why_no_rival
    if rival:
        comparison = quality.Comparison(
            config, dataset, names, training, checked.model, rival
        ).verdict()

    version = versions.next_number(config.output)
    return Export(
        version=version,
        model=version,
        checkpoint=training.fingerprint,
        inputs=status.inputs(config, training),
        erasures=publishing.erasures(dataset),
        learned_until=training.learned_until,
        search=search,
        quality=quality.on_trial(training.trial(), items),
        comparison=comparison,
    )
