"""Puts the trained model and a tuned index together, and saves them as one version's files."""

from pathlib import Path

import numpy as np
import pyarrow as pa

from configs.config import Config
from trainer.export import warmup
from trainer.export.filters import attributes
from trainer.export.filters.inverted import InvertedIndex
from trainer.export.graph import exporting
from trainer.export.index import layout
from trainer.export.index.choice import Demand, Tuning, first_choice, tune
from trainer.export.index.exact import SearchIndex, Vectors
from trainer.export.index.leaves import LeafIndex
from trainer.export.model.ranking import ServedRanker
from trainer.export.model.retriever import Retriever
from trainer.export.model.saving import save
from trainer.export.model.signatures import ServedModel
from trainer.export.model.users import Dislikes, StoredPasts
from trainer.export.release import gate
from trainer.export.release.expected import Expected, exact_lists
from trainer.export.release.publishing import WITHHELD, withheld_lines
from trainer.export.requests import as_requests, sample, seen
from trainer.inputs.history import model_inputs
from trainer.inputs.queries import Queries
from trainer.model.frozen import FrozenTowers, load_model
from trainer.ranking.context import OWN_EVENTS
from trainer.ranking.offline import as_query
from trainer.ranking.rules import Found
from trainer.ranking.scorer import SecondStage
from trainer.records.snapshot import all_pasts
from trainer.records.training import TrainingRecord
from trainer.similar import lists
from transforms.columns import Catalogue
from transforms.dataset import Dataset
from transforms.features.graph import FeatureTransform
from transforms.storage import temporary, versions
from transforms.storage.arrays import read_arrays, within
from transforms.storage.store import write_table

QUERIES = 800
"""To tune an approximate index on, and to measure its recall."""
QUERIES_IF_EXACT = 200
RESCORED_QUERIES = 256
"""Of those that are tuned on, to learn which items the second stage prefers."""


def assemble(
    config: Config,
    dataset: Dataset,
    catalogue: Catalogue,
    folder: Path,
    training: TrainingRecord,
) -> tuple[Tuning, Expected]:
    """Returns only what the gate and the record need, so that the model leaves memory."""
    k, has_seed_item = config.index.k, config.log.seed_item is not None

    with exporting(), temporary.folder() as assets:
        is_exact = first_choice(config.index, int(catalogue.active.sum())) == "exact"
        stored, tuned_on, checked_on = _from_log(config, dataset, training, is_exact)
        trained, stage = load_model(config, training), second_stage(training)
        towers = FrozenTowers(trained, catalogue.ids, dataset.ids("users"), dataset.event_types)
        vectors = Vectors(trained.item_vectors(), catalogue.active)
        tuning_queries, queries = (
            trained.query_vectors(*model_inputs(part)) for part in (tuned_on, checked_on)
        )
        del trained
        gate.check_finite(vectors, towers, *([stage.scorer] if stage else []))

        def excluded(part: Queries) -> np.ndarray:
            return seen(part)[:, : None if config.exclude_seen else 0]

        def ranked(part: Queries, embedded: np.ndarray, best: Found) -> tuple[Found, np.ndarray]:
            query = as_query(part, embedded, has_seed_item)
            return exact_lists(stage, vectors, query, best, excluded(part), k)

        def favourites(best: Found) -> np.ndarray:
            some = np.arange(min(len(tuned_on), RESCORED_QUERIES))
            of_some = Found(*(part[some] for part in best))
            return ranked(tuned_on.take(some), tuning_queries[some], of_some)[1]

        pool = stage.pool_size if stage else 0
        best = vectors.top(queries, 2 * max(k, pool))
        answers, preferred = ranked(checked_on, queries, best)
        expected = Expected(as_requests(dataset, checked_on), queries, answers, catalogue.ids)
        answered = queries, best.scores, preferred
        demand = Demand(
            tuning_queries, excluded(tuned_on), pool, favourites if stage else None, answered
        )
        listed = catalogue.ids.filter(catalogue.active)
        earlier = None if is_exact else layout.newest(config.output, listed)
        index, tuning = tune(config.index, vectors, demand, config.seed, earlier)

        retriever = _retriever(config, catalogue, index, vectors, tuning, Path(assets))
        labelled = _labelled(config, vectors)
        ranker = ServedRanker(retriever, tuning.ladders, catalogue.ids, stage, labelled)
        tables = sorted(dataset.manifest.features.keys() & {"items", "context"})
        transforms = {table: FeatureTransform(dataset, table) for table in tables}
        can_dislike = config.log.dislike or config.log.where or config.log.reward
        dislikes = Dislikes(Path(assets)) if can_dislike else None
        model = ServedModel(
            towers, transforms, ranker, k, config.exclude_seen, has_seed_item, stored, dislikes
        )
        signatures = model.by_name()
        save(signatures, model, folder)

    active = vectors.order[: vectors.size]
    items = pa.table({"id": catalogue.ids, "title": catalogue.titles}).take(active)
    write_table(str(folder / versions.ITEMS), items)
    if isinstance(index, LeafIndex):
        layout.write(folder, index.partition, tuning.ladders)
    specs = {name: inputs for name, (_, inputs) in signatures.items() if name != versions.PAST}
    warming = warmup.requests(specs, items["id"][0].as_py(), k)
    warmup.write(folder, warming, catalogue.attributes.column_names)
    return tuning, expected


def second_stage(training: TrainingRecord) -> SecondStage | None:
    """A checkpoint's, unless it has none that helps."""
    weights = read_arrays(training.file("weights"), ("optimiser/", "items/", "users/"))
    return SecondStage.served(within(weights, "rescoring/"), training.settings.temperature)


def _from_log(
    config: Config, dataset: Dataset, training: TrainingRecord, is_exact: bool
) -> tuple[StoredPasts | None, Queries, Queries]:
    """The users' pasts as they are served, queries to tune on, and queries to check on."""
    pasts = all_pasts(training.settled(dataset, skipping=("counts/",)), dataset)
    queries = sample(dataset, pasts, QUERIES_IF_EXACT if is_exact else QUERIES, config.seed)
    is_stored = config.publish.pasts and config.log.user
    return StoredPasts(pasts, OWN_EVENTS) if is_stored else None, *queries


def _retriever(
    config: Config,
    catalogue: Catalogue,
    index: SearchIndex,
    vectors: Vectors,
    tuning: Tuning,
    assets: Path,
) -> Retriever:
    """Writes what follows the catalogue from day to day into `assets`."""
    withheld = assets / Path(WITHHELD).name
    withheld.write_bytes(withheld_lines())
    active = pa.array(vectors.order[: vectors.size])
    attributes.write(assets, attributes.columns_of(catalogue, active, config), vectors.size)
    inverted = InvertedIndex(assets, vectors.size)
    return Retriever(index, vectors, inverted, str(withheld), len(tuning.ladders.recommend) > 1)


def _labelled(config: Config, vectors: Vectors) -> Found | None:
    """Each row's list of similar items, where those were learned from labels."""
    if not config.similar.labels:
        return None
    items, scores = lists.load(config.output)
    return Found(vectors.rows()[items[vectors.order]], scores[vectors.order])
