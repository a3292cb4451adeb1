"""The second stage during training: it gathers examples, learns from them, and ranks queries."""

from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple, TypeVar

import numpy as np
import tensorflow as tf
from scipy.sparse import csr_array
from scipy.special import log_softmax

from trainer.evaluation.queries import Queries
from trainer.inputs.held_out import model_inputs
from trainer.inputs.history import Events, History
from trainer.ops.threads import blas_threads
from trainer.rescoring.candidates import SCORES_AT_ONCE, candidates, pool_size, seen_pairs
from trainer.rescoring.examples import Examples, sample
from trainer.rescoring.scorer import Fitter, Scorer
from trainer.rescoring.signals import Shape, Signals
from trainer.rescoring.tables import Tables
from trainer.settings import Settings
from trainer.training.checkpoint.archive import Arrays

CHUNK = 32  # queries at a time, whose signals stay in a core's cache
FEWEST_EXAMPLES = 100
CHECKED_SHARE = 0.125  # of the examples, on which the scorer is judged before it learns them
SHARPNESS = (0.5, 0.65, 0.8, 0.9, 1.0, 1.15)
TRUST = (0.5, 0.75, 1.0)  # A scorer fitted to few examples does best with part of its say.
MOST_CHECKED = 3000
MEMORY = 0.9  # of the evidence so far, at each new judgement

T = TypeVar("T")


class Moment(NamedTuple):
    """The first stage and the counts, before they learned some queries."""

    queries: Queries
    query_vectors: np.ndarray
    item_vectors: np.ndarray
    tables: Tables
    active: np.ndarray  # the items that may be candidates


class SecondStage:
    def __init__(self, settings: Settings, shape: Shape, has_seed_item: bool) -> None:
        self._settings, self._shape = settings, shape
        self._has_seed_item = has_seed_item
        self.scorer = Scorer(shape.signals, settings.temperature, settings.seed)
        self._fitter = Fitter(self.scorer, settings.seed)
        self._waiting: list[Examples] = []
        self._all: Examples | None = None  # that it has learned, unless it came from a checkpoint
        self.evidence = np.zeros(len(TRUST))
        """At each trust, its gain in log-likelihood over the first stage on unseen queries."""
        self._scores = tf.function(
            self.scorer.call, [tf.TensorSpec([None, None, shape.signals])], autograph=False
        )
        self._traced: tuple[Callable, Callable] | None = None

    @property
    def helps(self) -> bool:
        return helps(self.evidence)

    def collect(self, moment: Moment, targets: csr_array) -> None:
        """Keeps examples of the queries that have any of their `targets` among the candidates."""
        self._waiting += self._by_chunk(moment, partial(self._examples, targets))

    def learn(self) -> None:
        """Learns the collected examples, after it is judged on some that are new to it."""
        if sum(len(part.targets) for part in self._waiting) < FEWEST_EXAMPLES:
            return
        new, self._waiting = Examples.joined(self._waiting), []
        rows = np.arange(len(new.targets))[::-1]
        if not self.scorer.queries_seen.numpy():
            checked, first = np.split(rows, [int(CHECKED_SHARE * len(rows))])
            self._fitter.fit(new.take(first))
            self._judge(new.take(checked))
            self._all = new
            return
        self._judge(new.take(rows[:: 1 + len(rows) // MOST_CHECKED]))
        if self._all is None:
            self._fitter.update(new)
        else:
            self._all = Examples.joined([self._all, new])
            self._fitter.fit(self._all)

    def lists(self, moment: Moment, depth: int) -> np.ndarray:
        """[Q, depth]: each query's best items, padded with -1."""

        def ranked(rows: np.ndarray, found: np.ndarray, signals: Callable) -> np.ndarray:
            own, tail = np.split(found, [found.shape[1] - beyond], 1)
            scores = np.where(own >= 0, self._scores(signals(own)), -np.inf)
            # Beyond the pool, the first stage's order goes on.
            scores = np.concatenate([scores, np.where(tail >= 0, -1e30, -np.inf)], 1)
            order = np.argsort(-scores, 1, "stable" if beyond else None)[:, :depth]
            return np.take_along_axis(found, order, 1)

        depth = min(depth, len(moment.active))
        beyond = max(depth - pool_size(len(moment.active)), 0)
        queries, vectors = moment.queries, moment.query_vectors
        # The events of a basket ask the same question.
        keys = np.column_stack(
            [queries.past_starts, queries.past_ends, queries.seed_item, vectors[:, :4]]
        )
        _, first, same = np.unique(keys, return_index=True, return_inverse=True, axis=0)
        moment = moment._replace(queries=queries.take(first), query_vectors=vectors[first])
        parts = self._by_chunk(moment, ranked, beyond)
        return np.concatenate([np.zeros((0, depth), np.int32), *parts])[same]

    def state(self) -> Arrays:
        return self.scorer.state() | {"evidence": self.evidence}

    def restore(self, state: Arrays) -> None:
        self.scorer.restore(state)
        self.evidence = state["evidence"]

    def _by_chunk(self, moment: Moment, work: Callable[..., T], beyond: int = 0) -> list[T]:
        """Calls `work` with some queries' rows, their candidates, and a function for signals."""
        queries, pool = moment.queries, min(pool_size(len(moment.active)), len(moment.active))
        inputs, events = model_inputs(queries)
        vectors = tf.constant(moment.item_vectors)

        def asked(rows: np.ndarray) -> tuple:
            columns = (inputs.start, inputs.stop, inputs.seed_item)
            return moment.tables, events, *(tf.constant(column[rows]) for column in columns)

        joiners, signals = self._functions(asked(np.arange(0)), vectors)

        def one(rows: np.ndarray) -> T:
            arguments, query = asked(rows), moment.query_vectors[rows]
            seen = seen_pairs(queries.take(rows)) if self._settings.exclude_seen else None
            joining = joiners(*arguments).numpy()
            found = candidates(
                query, moment.item_vectors, moment.active, seen, pool, beyond, joining
            )
            rest = tf.constant(query), vectors
            return work(rows, found, lambda some: signals(*arguments, *rest, tf.constant(some)))

        size = int(np.clip(SCORES_AT_ONCE // len(moment.active), 8, CHUNK))
        chunks = [
            np.arange(at, min(at + size, len(queries))) for at in range(0, len(queries), size)
        ]
        with blas_threads() as (threads, _):
            return list(threads.map(one, chunks))

    def _examples(
        self, targets: csr_array, rows: np.ndarray, found: np.ndarray, signals: Callable
    ) -> Examples:
        rng = np.random.default_rng([self._settings.seed, 4, rows[0]])
        chosen = targets[rows[:, None], found].toarray() * (found >= 0)
        items, *rest = sample(found, chosen, rng)
        every = Examples(tf.cast(signals(items), tf.float16).numpy(), *rest)
        return every.take(chosen.any(1))

    def _judge(self, examples: Examples) -> None:
        def likelihood(logits: np.ndarray) -> float:
            """At the best sharpness, which changes no order."""
            scaled = (log_softmax(s * logits + examples.offsets, 1) for s in SHARPNESS)
            return max(np.sum(examples.targets * each) for each in scaled)

        first, correction = (
            t.numpy() for t in self.scorer.terms(tf.cast(examples.signals, tf.float32))
        )
        alone = likelihood(first)
        gains = [likelihood(first + trust * correction) - alone for trust in TRUST]
        self.evidence = MEMORY * self.evidence + gains
        self.scorer.trust.assign(TRUST[np.argmax(self.evidence)])

    def _functions(self, asked: tuple, vectors: tf.Tensor) -> tuple[Callable, Callable]:
        """The joiners and the signals as graphs, traced once for arguments like these."""

        def read(tables: Tables, events: Events, *query: tf.Tensor) -> Signals:
            seed_item = query[2] if self._has_seed_item else None
            return Signals(tables, self._shape, History(events, *query[:2]), seed_item)

        def signals(*arguments: Any) -> tf.Tensor:
            *asked, query, vectors, found = arguments
            return read(*asked)(query, found, partial(tf.gather, vectors))

        if self._traced is None:
            tables, *rest = asked
            any_length = tf.nest.map_structure(
                lambda t: t if t is None else tf.TensorSpec([None], t.dtype), rest
            )
            specs = [tf.nest.map_structure(tf.TensorSpec.from_tensor, tables), *any_length]
            more = [tf.TensorSpec([None, vectors.shape[1]])] * 2 + [
                tf.TensorSpec([None, None], tf.int32)
            ]
            self._traced = (
                tf.function(lambda *a: read(*a).joiners(), autograph=False).get_concrete_function(
                    *specs
                ),
                tf.function(signals, autograph=False).get_concrete_function(*specs, *more),
            )
        return self._traced


def helps(evidence: np.ndarray) -> bool:
    """Whether the scorer has ranked unseen queries better than the first stage alone."""
    return bool(evidence.max() > 0)
