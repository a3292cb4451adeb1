"""The export stage: assemble a version, check it, and publish it."""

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
from transforms.dataset import Dataset
from transforms.runtime.progress import say
from transforms.storage import files, versions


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
        with versions.staging(config.output) as staged:
            record = _checked(config, dataset, staged, served)
            publishing.publish(staged, record, config)
    except PublishRefused as refusal:
        reason = f"Not published: {refusal} {publishing.keep_serving(config, dataset)}"
        evidence = refusal.evidence if isinstance(refusal, quality.QualityFell) else None
        refused = Refusal(inputs=status.inputs(config), reason=reason, evidence=evidence)
        refused.write(Refusal.path(config.output))
        raise PublishRefused(reason) from None
    files.remove(Refusal.path(config.output))
    search = record.search
    say(record.comparison)
    say(
        f"Published {versions.path(config.output, record.version)}: {search.items:,} items, "
        f"{search.kind} search, index recall {search.recall:.3f}, "
        f"{search.request_ms:.2f} ms a request."
    )


def _checked(config: Config, dataset: Dataset, staged: Path, served: Export | None) -> Export:
    """Fills the staged folder, and returns its record unless the gate refuses it."""
    catalogue = dataset.catalogue()
    items = int(catalogue.active.sum())
    if not items:
        raise UserError("The catalogue is empty, so there is nothing to serve. Check `items`.")
    has_seed_item = config.log.seed_item is not None
    names = Names(dataset.ids("users"), catalogue.ids, has_seed_item, dataset.event_types)
    tuning, expected = assemble(config, dataset, catalogue, names, staged)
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

    training = TrainingRecord.latest(config.output)
    assert training is not None
    comparison = "It is the first version, so there is none to compare it with."
    if served:
        comparison = quality.Comparison(
            config, dataset, names, training, checked.model, served
        ).verdict()

    version = versions.next_number(config.output)
    return Export(
        version=version,
        model=version,
        checkpoint=training.fingerprint,
        inputs=status.inputs(config),
        erasures=publishing.erasures(dataset),
        learned_until=training.learned_until,
        search=search,
        quality=quality.on_trial(training.trial(), items),
        comparison=comparison,
    )
