"""The trained second stage, for the export to embed."""

from typing import Self

import tensorflow as tf

from configs.config import Config
from trainer.model.frozen import Query
from trainer.rescoring.candidates import pool_size
from trainer.rescoring.neighbours import table_in
from trainer.rescoring.scorer import Scorer
from trainer.rescoring.signals import Shape, Signals, Vectors
from trainer.rescoring.stage import helps
from trainer.rescoring.tables import Tables, tables_of
from trainer.training import status
from trainer.training.checkpoint.archive import Arrays, read_arrays, within
from trainer.training.record import TrainingRecord


class Rescorer(tf.Module):
    """Scores the towers' best `pool` items, and the joiners that pass the same filters."""

    def __init__(self, tables: Tables, shape: Shape, scorer: Scorer) -> None:
        self.pool = pool_size(tables.born.shape[0] - 1)
        self.tables = [tf.Variable(table, trainable=False) for table in tables]
        self.weights = scorer.variables
        self.parts = lambda: (shape, scorer)  # Behind a function, so that saving traces no layer.

    @classmethod
    def load(cls, config: Config, record: TrainingRecord | None = None) -> Self | None:
        """The newest checkpoint's. None where it has none, or where that does not help."""
        record = record or status.current(config)
        weights = read_arrays(record.file("weights"), ("optimiser/", "items/", "users/"))
        return cls.of(within(weights, "rescoring/"), record.settings.temperature)

    @classmethod
    def of(cls, state: Arrays, temperature: float) -> Self | None:
        if not state or not helps(state["stage/evidence"]):
            return None
        repeats, event_types = state["shape"].tolist()
        shape = Shape(bool(repeats), event_types)
        scorer = Scorer(shape.signals, temperature, 0)
        scorer.restore(within(state, "stage/"))
        neighbours = table_in(within(state, "neighbours/"))
        return cls(tables_of(within(state, "items/"), neighbours), shape, scorer)

    def read(self, query: Query) -> Signals:
        """Its `joiners()` are identities [B, ?], padded with -1, which may repeat."""
        tables = Tables(*map(tf.convert_to_tensor, self.tables))
        return Signals(tables, self.parts()[0], query.history, query.seed_item)

    def scores(
        self, query: Query, signals: Signals, candidates: tf.Tensor, vectors_of: Vectors
    ) -> tf.Tensor:
        """[B, C] for the identities `candidates` [B, C]. The score of -1 means nothing."""
        return self.parts()[1](signals(query.vector, candidates, vectors_of))
