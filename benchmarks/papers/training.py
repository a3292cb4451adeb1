"""Trains the paper's model with towerline's own stages."""

import shutil
import tempfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any
from unittest.mock import patch

import numpy as np

from configs.loading import load
from pipeline.preprocess import status
from pipeline.preprocess.stage import preprocess
from towerline.simulate import World, simulate
from trainer.ranking.exact import Lister, inner_products, ranks, recall
from trainer.records.training import FOLDER, TrainingRecord
from trainer.retrieval import Retrieval
from trainer.training.stage import train
from transforms.dataset import Dataset

LISTS = 1000


class Trained:
    """A model trained from scratch, as it was before it learned the held-out events.

    `task` stands in for the retrieval task, where a baseline needs a loss of its own.
    """

    def __init__(
        self, config_path: Path, *overrides: str, task: Callable[..., Retrieval] = Retrieval
    ) -> None:
        config = load(config_path, ["model.preset=paper", *overrides])
        if status.pending(config):
            preprocess(config)
        shutil.rmtree(Path(config.output, FOLDER), ignore_errors=True)
        with patch("trainer.model.two_tower.Retrieval", task):
            train(config)
        record = TrainingRecord.latest(config.output)
        assert record is not None
        self.record, self.snapshot = record, record.snapshot()
        self.dataset = Dataset.open(config.output)
        self.active, self.exclude_seen = self.dataset.catalogue().active, config.exclude_seen

    def recalls(self, *cutoffs: int) -> dict[str, float]:
        own = self.snapshot
        vectors = own.query_vectors, own.item_vectors
        found = ranks(*vectors, own.queries, self.active, self.exclude_seen, max(cutoffs))
        return {f"Recall@{k}": recall(found, k) for k in cutoffs}

    def simulated_lists(self, k: int) -> tuple[np.ndarray, np.ndarray]:
        """Some queries' users [Q] and top items [Q, k], by their numbers in the simulated world."""
        own = self.snapshot
        rows = np.arange(0, len(own.queries), max(1, len(own.queries) // LISTS))
        queries = own.queries.take(rows)
        scored = inner_products(own.query_vectors[rows], own.item_vectors, self.active)
        lists = Lister(queries, self.exclude_seen, k)(scored, np.flatnonzero(self.active))
        users, items = (
            np.array([int(name[1:]) for name in table.ids.to_pylist()])
            for table in (self.dataset.users(), self.dataset.catalogue())
        )
        return users[queries.user], items[lists]


@contextmanager
def simulated(**scenario: Any) -> Iterator[tuple[Path, World]]:
    """The config of a temporary simulated log, and its truth."""
    with tempfile.TemporaryDirectory() as folder:
        yield Path(folder, "config.yaml"), simulate(folder, **scenario)
