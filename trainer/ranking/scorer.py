"""The second stage: a small network that turns a candidate's signals into its score."""

from collections.abc import Iterable
from typing import NamedTuple, Self

import numpy as np
import tensorflow as tf

from configs.errors import UserError
from trainer.model.query import Query
from trainer.ops.variables import by_path, seeded, untrained
from trainer.ranking.context import Context, Listing, LogTraits
from trainer.ranking.neighbours import table_in
from trainer.ranking.signals import SIGNALS
from trainer.ranking.tables import Tables, tables_of
from transforms.storage import migrations
from transforms.storage.arrays import Arrays, prefixed, within

UNITS = 48
TRUST = (0.5, 0.75, 1.0)
"""The shares of its correction that a scorer may apply. With few examples, a part does best."""


class Scorer(tf.keras.layers.Layer):
    """The first stage's logit, plus a linear term and a perceptron over standardised signals."""

    def __init__(
        self, log: LogTraits, temperature: float, seed: int, names: Iterable[str] = SIGNALS
    ) -> None:
        super().__init__()
        self.log = log
        self.names = tuple(name for name in names if SIGNALS[name].width(log))
        self.owners = np.repeat(self.names, [SIGNALS[name].width(log) for name in self.names])
        """The name of the signal to which each input belongs."""
        self.width = len(self.owners)
        self.evidence = np.zeros(len(TRUST))
        """At each trust, its gain in log-likelihood over the first stage on unseen queries."""
        self.first_stage = ((np.arange(self.width) < 2)[:, None] / temperature).astype("f")
        self.mean, self.scale = untrained(tf.zeros(self.width)), untrained(tf.ones(self.width))
        self.trust = untrained(1.0)  # how much of its correction has held on unseen queries
        self.queries_seen = untrained(tf.zeros([], tf.int64))
        with seeded(seed):
            self.hidden = tf.keras.layers.Dense(UNITS, "relu")
            self.last = tf.keras.layers.Dense(1, use_bias=False, kernel_initializer="zeros")
            self.linear = tf.keras.layers.Dense(1, use_bias=False, kernel_initializer="zeros")
            self(tf.zeros([1, 1, self.width]))

    def call(self, signals: tf.Tensor) -> tf.Tensor:
        """[B, C, S] → [B, C]."""
        first_stage, correction = self.terms(signals)
        return first_stage + self.trust * correction

    def terms(self, signals: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
        """The first stage's logits, and what the network adds to them."""
        flat, shape = tf.reshape(signals, [-1, self.width]), tf.shape(signals)[:2]
        inputs = tf.clip_by_value((flat - self.mean) * self.scale, -12, 12)
        correction = self.linear(inputs) + self.last(self.hidden(inputs))
        return tf.reshape(tf.matmul(flat, self.first_stage), shape), tf.reshape(correction, shape)

    @property
    def helps(self) -> bool:
        """Whether it has ranked unseen queries better than the first stage alone."""
        return bool(self.evidence.max() > 0)

    def state(self) -> Arrays:
        own = {path: variable.numpy() for path, variable in by_path(self).items()}
        own |= {"evidence": self.evidence, "signals": self.owners}
        return prefixed("stage/", own) | {"shape": np.array(tuple(self.log))}

    @classmethod
    def restored(cls, state: Arrays, temperature: float) -> Self:
        """It reads the signals that it was fitted to, whichever have been added since."""
        own, (repeats, event_types) = within(state, "stage/"), state["shape"].tolist()
        stored = migrations.scorer_signals(own, repeats, event_types)
        names = [name for name in dict.fromkeys(stored) if name in SIGNALS]
        scorer = cls(LogTraits(bool(repeats), event_types), temperature, 0, names)
        if stored != list(scorer.owners):
            raise UserError(
                "The checkpoint's second stage was fitted to other signals than this towerline "
                "computes. Delete the output's `checkpoints` folder, and train again."
            )
        for path, variable in by_path(scorer).items():
            variable.assign(own[path])
        scorer.evidence = own["evidence"]
        return scorer


class SecondStage(NamedTuple):
    """A scorer, and what it knows of the items at one time."""

    scorer: Scorer
    tables: Tables

    @classmethod
    def served(cls, state: Arrays, temperature: float) -> Self | None:
        """From a checkpoint's `state`. None where that is empty, or the scorer does not help."""
        if not state or not (scorer := Scorer.restored(state, temperature)).helps:
            return None
        tables = tables_of(within(state, "items/"), table_in(within(state, "neighbours/")))
        return cls(scorer, Tables(*(tf.Variable(table, trainable=False) for table in tables)))

    @property
    def pool_size(self) -> int:
        """How many candidates the towers find. Each one costs a large index time."""
        return 400 if self.tables.born.shape[0] - 1 <= 200_000 else 200

    def context(self, query: Query, listing: Listing) -> Context:
        return Context(query, listing, self.tables, self.scorer.log)
