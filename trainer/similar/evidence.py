"""Gathers what the other stages know about the items."""

import numpy as np
import pyarrow.compute as pc
from scipy.sparse import csr_array

from configs.config import Config
from trainer.model.frozen import load_model
from trainer.similar.model import Evidence
from transforms.columns import Catalogue
from transforms.cooccurrence.stored import StoredCounts
from transforms.dataset import Dataset

MICROSECONDS_A_YEAR = 365.25 * 86_400e6


def gather(config: Config, dataset: Dataset, catalogue: Catalogue) -> Evidence:
    counts = StoredCounts.required(config, dataset).load(config.output)
    active = np.flatnonzero(catalogue.active)
    by_popularity = active[np.argsort(-counts.totals[active], kind="stable")]
    years = {"release year": catalogue.released}
    if dataset.timed:
        years["year of first event"] = _first_events(dataset, len(catalogue.ids))
    vectors = load_model(config).item_vectors()
    return Evidence(
        counts=counts,
        candidates=np.sort(by_popularity[: config.similar.candidates]),
        years=years,
        features=_features(config, dataset, catalogue),
        tastes=vectors[:, :-1],  # The last dimension is the trend, which says nothing of likeness.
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
