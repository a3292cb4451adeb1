"""An output folder whose checkpoint has the default model and synthetic item embeddings.

Training millions of items well takes billions of events. Serving only needs the result's shape.
"""

from pathlib import Path
from types import SimpleNamespace
from unittest.mock import patch

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

import towerline
from benchmarks.search.vectors import CLUSTERS, DIMENSIONS, embeddings
from trainer.training import schedules
from trainer.training.ranker import Ranker

EVENTS_A_USER = 20
TREND_SPREAD = 0.1
CONFIG = f"""\
log: {{path: log.parquet, user: user, item: item, time: time}}
items: {{path: items.parquet, id: item, filters: [price]}}
model: {{dimensions: {DIMENSIONS}}}
output: run
"""


def prepare(folder: Path, items: int, users: int) -> None:
    """Each user keeps to one cluster of items. Prices are even from 0 to 1,000."""
    rng = np.random.default_rng(0)
    user = np.repeat(np.arange(users), EVENTS_A_USER)
    item = rng.integers(items // CLUSTERS, size=len(user)) * CLUSTERS + user % CLUSTERS
    time = 1_700_000_000 + rng.integers(10 * 86_400, size=len(user))
    folder.mkdir(parents=True, exist_ok=True)
    log = pa.table({"user": _ids(user), "item": _ids(item), "time": time})
    pq.write_table(log, folder / "log.parquet")
    catalogue = {"item": _ids(np.arange(items)), "price": rng.integers(100_000, size=items) / 100}
    pq.write_table(pa.table(catalogue), folder / "items.parquet")
    (folder / "config.yaml").write_text(CONFIG)
    config = towerline.load(folder / "config.yaml")
    towerline.preprocess(config)
    with patch.object(schedules, "first_run", _planted):
        towerline.train(config)


def _ids(numbers: np.ndarray) -> pa.Array:
    return pc.cast(pa.array(numbers), pa.string())


def _planted(ranker: Ranker, *_: object) -> SimpleNamespace:
    """In place of the epochs. The second stage counts the whole log, and is taken to help."""
    learner, end = ranker.learner, schedules.end_of(ranker.learner.dataset)
    learner.count_until(end)
    model, size = learner.model, len(learner.active)
    model.items.assign_rows(np.full(size, 1000), inherit=False)
    numbers = pc.cast(learner.catalogue.ids, pa.int64()).to_numpy()
    model.items.table[-size:].assign(embeddings(size, seed=1)[numbers])
    model.trend.assign(np.random.default_rng(1).normal(0, TREND_SPREAD, size + 1).astype("f"))
    ranker.scorer.evidence = np.array(1.0)
    queries = learner.queries(learner.dataset.test_from, end, 2)
    snapshot, trial = ranker.snapshot(queries, end, 100, learner.frequencies())
    return SimpleNamespace(snapshot=snapshot, trial=trial, best_epoch=0, daily=[])
