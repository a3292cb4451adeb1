"""Puts the trained towers and a tuned index together, and saves them as one version's files."""

import tempfile
from pathlib import Path

import numpy as np
import pyarrow as pa

from configs.config import Config
from trainer.evaluation.queries import Queries
from trainer.export import warmup
from trainer.export.index.choice import Tuning, tune
from trainer.export.index.exact import Vectors
from trainer.export.release import gate
from trainer.export.release.publishing import WITHHELD, withheld_lines
from trainer.export.requests import Names, pasts, sample
from trainer.export.retriever import Retriever
from trainer.export.rows import Found
from trainer.export.signatures import Behaviour, Listing, Model, save
from trainer.export.tags import Tags
from trainer.model.frozen import FrozenTowers
from trainer.similar import lists
from transforms.columns import Catalogue
from transforms.dataset import Dataset
from transforms.features.graph import FeatureTransform
from transforms.storage import versions
from transforms.storage.store import write_table


def assemble(
    config: Config, dataset: Dataset, catalogue: Catalogue, names: Names, folder: Path
) -> tuple[Tuning, gate.Expected]:
    """Returns only what the gate and the record need, so that the model leaves memory."""
    towers, values = FrozenTowers.load(config)
    gate.check_finite(towers, values)
    tables = sorted(dataset.manifest.features.keys() & {"items", "context"})
    transforms = {table: FeatureTransform(dataset, table) for table in tables}

    vectors = Vectors(values, catalogue.active)
    del values

    def seen(queries: Queries) -> np.ndarray:
        return pasts(queries)[:, : None if config.exclude_seen else 0]

    k = config.index.k
    tuned_on, checked_on = sample(dataset, config.seed)
    queries = names.embed(towers, tuned_on)
    index, tuning = tune(config.index, vectors, queries, seen(tuned_on), config.seed)
    order, rows = vectors.order, vectors.rows()
    active = order[: vectors.size]
    ids = catalogue.ids.take(active)
    queries = names.embed(towers, checked_on, transforms.get("context"))
    best = gate.best_scores(vectors, queries, rows[seen(checked_on)], k)
    expected = gate.Expected(list(names.requests(checked_on)), queries, best, ids, vectors.array())

    similar = None
    if config.similar.labels:
        items, scores = lists.load(config.output)
        similar = Found(rows[items[order]], scores[order])
    listing = Listing(rows[:-1], ids.to_numpy(zero_copy_only=False))
    behaviour = Behaviour(
        k, config.exclude_seen, names.has_seed_item, tuning.ladder, tuning.similar_ladder
    )
    with tempfile.TemporaryDirectory() as assets:
        withheld = Path(assets, Path(WITHHELD).name)
        withheld.write_bytes(withheld_lines())
        retriever = Retriever(index, vectors, Tags(catalogue.tags.take(active)), str(withheld))
        model = Model(towers, transforms, retriever, listing, similar, behaviour)
        save(model, folder)

    titles = catalogue.titles.take(active)
    write_table(str(folder / versions.ITEMS), pa.table({"id": ids, "title": titles}))
    warmup.write(folder, model.input_specs(), ids[0].as_py(), k)
    return tuning, expected
