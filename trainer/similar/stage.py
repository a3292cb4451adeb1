"""Fits the propensity model to the labels, measures it, and writes every item's list."""

import numpy as np
import pyarrow.compute as pc
from scipy.sparse import csr_array

from configs.config import Config
from configs.errors import UserError
from trainer.model.frozen import load_model
from trainer.records.labels import describe, match, read_judgements, require_seeds
from trainer.records.similarity import MODEL, Similarity
from trainer.similar import lists, metrics
from trainer.similar.fitting import fit_weights, sample_candidates
from trainer.similar.model import ItemData, PropensityModel
from trainer.status import current_training, similarity_inputs
from transforms.columns import Catalogue
from transforms.cooccurrence.stored import StoredCounts
from transforms.dataset import Dataset
from transforms.runtime.progress import say

MICROSECONDS_A_YEAR = 365.25 * 86_400e6


def fit(config: Config) -> Similarity:
    path, preset, seed = config.similar.labels, config.similar.preset, config.seed
    if not path:
        raise UserError("Debiased lists need labels. Set `similar.labels`; see `towerline label`.")
    fingerprint = similarity_inputs(config, current_training(config))
    dataset = Dataset.open(config.output)
    catalogue = dataset.catalogue()
    data = gather(config, dataset, catalogue)
    labels = match(read_judgements(path), catalogue.ids, data.candidates)
    require_seeds(path, len(labels.seeds), f"It holds {describe(labels.counts)}")
    say(f"Labels: {describe(labels.counts)}")

    model = PropensityModel.of(data, preset)
    sampled = sample_candidates(model, labels, seed)
    require_seeds(path, len(sampled), "The paper's preset can use only pairs that co-occur.")
    results = {MODEL: metrics.cross_validated(model, sampled, labels, preset, seed)}
    for name, scorer in metrics.baselines(data).items():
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


def gather(config: Config, dataset: Dataset, catalogue: Catalogue) -> ItemData:
    """What the other stages know about the items."""
    counts = StoredCounts.required(config, dataset).load(config.output)
    active = np.flatnonzero(catalogue.active)
    by_popularity = active[np.argsort(-counts.totals[active], kind="stable")]
    years = {"release year": catalogue.released}
    if dataset.timed:
        years["year of first event"] = _first_events(dataset, len(catalogue.ids))
    # The last dimension is the trend, which says nothing of similarity.
    embeddings = load_model(config).item_vectors()[:, :-1]
    return ItemData(
        counts=counts,
        candidates=np.sort(by_popularity[: config.similar.candidates]),
        years=years,
        features=_features(config, dataset, catalogue),
        embeddings=embeddings,
    )


def _first_events(dataset: Dataset, items: int) -> np.ndarray:
    """In years. An item without events counts as the newest."""
    first = np.full(items, dataset.days[-1].last_time)
    for events in dataset.interaction_batches():
        np.minimum.at(first, events.item, events.time)
    return first / MICROSECONDS_A_YEAR


def _features(config: Config, dataset: Dataset, catalogue: Catalogue) -> dict[str, csr_array]:
    """The catalogue's one bag of tokens, taken apart by feature. Hashed tokens are left out."""
    if config.items is None or not config.items.features:
        return {}
    bags, tokens = catalogue.features, dataset.tokens("items")
    every = csr_array((bags.weights, bags.values, bags.splits), (len(catalogue.ids), bags.size))
    return {
        name: every[:, pc.indices_nonzero(pc.starts_with(tokens, f"{name}=")).to_numpy()]
        for name in config.items.features
    }
