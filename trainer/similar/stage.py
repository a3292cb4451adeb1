"""Fits the propensity model to the labels, measures it, and writes every item's list."""

from configs.config import Config
from configs.errors import UserError
from trainer.similar import lists, metrics
from trainer.similar.evidence import gather
from trainer.similar.fitting import fit_weights
from trainer.similar.labels.reading import describe, match, read_judgements, require_seeds
from trainer.similar.model import Model
from trainer.similar.record import MODEL, Similarity
from trainer.similar.sampling import contests
from trainer.similar.status import inputs
from trainer.training import status as training_status
from transforms.dataset import Dataset
from transforms.runtime.progress import say


def fit(config: Config) -> Similarity:
    path, preset, seed = config.similar.labels, config.similar.preset, config.seed
    if not path:
        raise UserError("Debiased lists need labels. Set `similar.labels`; see `towerline label`.")
    fingerprint = inputs(config, path, training_status.current(config))
    dataset = Dataset.open(config.output)
    catalogue = dataset.catalogue()
    evidence = gather(config, dataset, catalogue)
    labels = match(read_judgements(path), catalogue.ids, evidence.candidates)
    require_seeds(path, len(labels.seeds), f"It holds {describe(labels.counts)}")
    say(f"Labels: {describe(labels.counts)}")

    model = Model.of(evidence, preset)
    sampled = contests(model, labels, seed)
    require_seeds(path, len(sampled), "The paper's preset can use only pairs that co-occur.")
    results = {MODEL: metrics.cross_validated(model, sampled, labels, preset, seed)}
    for name, scorer in metrics.baselines(evidence).items():
        results[name] = metrics.by_seed(scorer, labels.seeds, labels)
    fitted = fit_weights(sampled, preset)
    record = Similarity(
        fingerprint=fingerprint,
        preset=preset,
        labels=labels.counts,
        folds=metrics.FOLDS,
        metrics={name: metrics.estimates(rows, seed) for name, rows in results.items()},
        weights=dict(zip(model.signals, fitted.standardised.tolist(), strict=True)),
    )
    lists.save(config.output, *lists.rank(model, fitted.weights, config.index.k), record)
    ours, raw = (record.metrics[name]["Recall@100"].value for name in (MODEL, "Co-occurrence"))
    say(f"Item-to-item Recall@100 on held-out seeds: {ours:.3f}, and {raw:.3f} by co-occurrence.")
    return record
