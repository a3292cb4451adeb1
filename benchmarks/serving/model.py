"""An output folder whose checkpoint has the default towers and synthetic item embeddings.

Training millions of items well takes billions of events. Serving only needs the result's shape.
"""

from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

import towerline
from benchmarks.search.vectors import CLUSTERS, DIMENSIONS, embeddings
from trainer.evaluation.queries import held_out
from trainer.model.two_tower import TwoTower
from trainer.settings import choose, config_fingerprint
from trainer.training.archive import write_arrays
from trainer.training.optimiser import model_variables
from trainer.training.record import TrainingRecord, part_path
from trainer.training.schedules import end_of
from trainer.training.snapshot import Trial, packed
from transforms.dataset import Dataset

EVENTS_A_USER = 20
TREND_SPREAD = 0.1
CONFIG = f"""\
log: {{path: log.parquet, user: user, item: item, time: time}}
items: {{path: items.parquet, id: item}}
model: {{dimensions: {DIMENSIONS}}}
output: run
"""


def prepare(folder: Path, items: int, users: int) -> None:
    """Each user keeps to one cluster of items."""
    rng = np.random.default_rng(0)
    user = np.repeat(np.arange(users), EVENTS_A_USER)
    item = rng.integers(items // CLUSTERS, size=len(user)) * CLUSTERS + user % CLUSTERS
    time = 1_700_000_000 + rng.integers(10 * 86_400, size=len(user))
    folder.mkdir(parents=True, exist_ok=True)
    log = pa.table({"user": _ids(user), "item": _ids(item), "time": time})
    pq.write_table(log, folder / "log.parquet")
    pq.write_table(pa.table({"item": _ids(np.arange(items))}), folder / "items.parquet")
    (folder / "config.yaml").write_text(CONFIG)
    config = towerline.load(folder / "config.yaml")
    towerline.preprocess(config)
    _write_checkpoint(config, Dataset.open(config.output), rng)


def _ids(numbers: np.ndarray) -> pa.Array:
    return pc.cast(pa.array(numbers), pa.string())


def _write_checkpoint(config: towerline.Config, dataset: Dataset, rng: np.random.Generator) -> None:
    catalogue, settings = dataset.catalogue(), choose(config, dataset)
    size = len(catalogue.ids)
    model = TwoTower(settings, catalogue, dataset.users())
    model.items.admit(np.full(size, 1000), inherit=False)
    model.trend.assign(rng.normal(0, TREND_SPREAD, size).astype(np.float32))
    weights = {name: variable.numpy() for name, variable in model_variables(model).items()}
    del model
    numbers = pc.cast(catalogue.ids, pa.int64()).to_numpy()
    weights["items/table"][-size:] = embeddings(size, seed=1)[numbers]

    untried = Trial(held_out(dataset, 0, 0, True, 0, 0), 0, np.zeros(0, np.int64))
    parts = {"weights": weights, "trial": packed(untried)}
    TrainingRecord(
        fingerprint="synthetic",
        config=config_fingerprint(config),
        dataset=dataset.fingerprint,
        lineage=dataset.lineage,
        settings=settings,
        has_seed_item=False,
        learned_until=end_of(dataset),
        first_run_events=dataset.manifest.rows_used,
        best_epoch=0,
        days={day.name: (day.examples, day.fingerprint) for day in dataset.days},
        curve=[],
        sizes={
            p: write_arrays(part_path(config.output, "synthetic", p), a) for p, a in parts.items()
        },
    ).write(TrainingRecord.path(config.output))
