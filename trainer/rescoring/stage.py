"""The second stage during training: it gathers examples, learns from them, and ranks queries."""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple, TypeVar

import numpy as np
import tensorflow as tf

from trainer.evaluation.queries import Queries
from trainer.inputs.held_out import model_inputs
from trainer.inputs.history import Events, History
from trainer.ops.threads import blas_threads
from trainer.rescoring.candidates import SCORES_AT_ONCE, candidates, pool_size, seen_pairs
from trainer.rescoring.scorer import Examples, Fitter, Scorer
from trainer.rescoring.signals import Shape, Signals, is_first
from trainer.rescoring.tables import Tables
from trainer.settings import Settings
from trainer.training.archive import Arrays

CHUNK = 64  # queries at a time, whose signals stay in a core's cache
SAMPLED = 96  # candidates of an example
FEWEST_EXAMPLES = 100
CHECKED_SHARE = 0.125  # of the examples, on which the scorer is judged before it learns them
MEMORY = 0.9  # of the evidence so far, at each new judgement
NEVER = -1e4

T = TypeVar("T")


class Moment(NamedTuple):
    """The first stage and the counts, before they learned some queries."""

    queries: Queries
    query_vectors: np.ndarray
    item_vectors: np.ndarray
    tables: Tables


class SecondStage:
    def __init__(
        self, settings: Settings, shape: Shape, has_seed_item: bool, active: np.ndarray
    ) -> None:
        self._settings, self._shape, self._active = settings, shape, active
        self._has_seed_item = has_seed_item
        self.scorer = Scorer(sum(shape.groups().values()), settings.temperature, settings.seed)
        self._fitter = Fitter(self.scorer, settings.seed)
        self._waiting: list[Examples] = []
        self.evidence = np.zeros(2)
        """Sums over queries it had not learned: what it gained in log rank, and the squares."""
        traced = partial(tf.function, autograph=False, reduce_retracing=True)
        self._joiners, self._signals = traced(self._joiners_of), traced(self._signals_of)
        self._scores = traced(self.scorer.call)

    @property
    def helps(self) -> bool:
        return helps(self.evidence)

    def collect(self, moment: Moment) -> None:
        """Keeps examples of the queries whose target is among their candidates."""
        self._waiting += self._by_chunk(moment, partial(self._examples, moment))

    def learn(self) -> None:
        """Learns the examples that wait, some of them only after it was judged on them."""
        count = sum(len(part.weights) for part in self._waiting)
        if count < FEWEST_EXAMPLES:
            return
        examples = Examples(*map(np.concatenate, zip(*self._waiting, strict=True)))
        self._waiting = []
        examples = examples._replace(weights=examples.weights / examples.weights.mean())
        unseen = np.arange(count)
        if not self.scorer.queries_seen.numpy():
            unseen, first = np.split(unseen[::-1], [int(CHECKED_SHARE * count)])
            self._fitter.fit(examples.take(first))
        gains = self._gains(examples.take(unseen[:4000]))
        self.evidence = self.evidence * [MEMORY, MEMORY**2] + [gains.sum(), gains @ gains]
        self._fitter.fit(examples.take(unseen))

    def lists(self, moment: Moment, depth: int) -> np.ndarray:
        """[Q, depth]: each query's best items, padded with -1."""

        def ranked(rows: np.ndarray, found: np.ndarray, signals: Callable) -> np.ndarray:
            own, tail = np.split(found, [found.shape[1] - beyond], 1)
            scores = np.where(own >= 0, self._scores(signals(own)), -np.inf)
            # Beyond the pool, the first stage's order goes on.
            scores = np.concatenate([scores, np.where(tail >= 0, -1e30, -np.inf)], 1)
            order = np.argsort(-scores, 1, "stable" if beyond else None)[:, :depth]
            return np.take_along_axis(found, order, 1)

        depth = min(depth, len(self._active))
        beyond = max(depth - pool_size(len(self._active)), 0)
        parts = self._by_chunk(moment, ranked, beyond)
        return np.concatenate([np.zeros((0, depth), np.int32), *parts])

    def state(self) -> Arrays:
        return self.scorer.state() | {"evidence": self.evidence}

    def restore(self, state: Arrays) -> None:
        self.scorer.restore(state)
        self.evidence = state["evidence"]

    def _by_chunk(self, moment: Moment, work: Callable[..., T], beyond: int = 0) -> list[T]:
        """Calls `work` with some queries' rows, their candidates, and a function for signals."""
        queries, pool = moment.queries, min(pool_size(len(self._active)), len(self._active))
        inputs, events = model_inputs(queries)
        vectors = tf.constant(moment.item_vectors)

        def one(rows: np.ndarray) -> T:
            asked = (
                moment.tables,
                events,
                inputs.start[rows],
                inputs.stop[rows],
                inputs.seed_item[rows],
            )
            query = moment.query_vectors[rows]
            seen = seen_pairs(queries.take(rows)) if self._settings.exclude_seen else None
            joiners = self._joiners(*asked).numpy()
            found = candidates(
                query, moment.item_vectors, self._active, seen, pool + beyond, joiners
            )
            first, tail, joining = np.split(found, [pool, pool + beyond], 1)
            found = np.concatenate([first, joining, tail], 1)
            found = np.where(is_first(found), found, -1)
            return work(rows, found, lambda some: self._signals(*asked, query, some, vectors))

        size = int(np.clip(SCORES_AT_ONCE // len(self._active), 16, CHUNK))
        chunks = [
            np.arange(at, min(at + size, len(queries))) for at in range(0, len(queries), size)
        ]
        with blas_threads() as (threads, _):
            return [*map(one, chunks[:1]), *threads.map(one, chunks[1:])]  # The first one traces.

    def _examples(
        self, moment: Moment, rows: np.ndarray, found: np.ndarray, signals: Callable
    ) -> Examples:
        """The target, and a uniform sample of the other candidates."""
        rng = np.random.default_rng([self._settings.seed, 4, rows[0]])
        is_target = found == moment.queries.item[rows, None]
        turn = rng.random(found.shape, np.float32) + (found < 0) - 2 * is_target
        sample = np.take_along_axis(found, np.argsort(turn, 1)[:, :SAMPLED], 1)
        sample = np.pad(sample, [(0, 0), (0, SAMPLED - sample.shape[1])], constant_values=-1)
        others = np.maximum([(part >= 0).sum(1) - 1 for part in (found, sample)], 1)
        offsets = np.where(sample >= 0, np.log(others[0] / others[1])[:, None], NEVER)
        offsets[:, 0] = 0
        assert moment.queries.reward is not None
        weights = np.minimum(moment.queries.reward[rows], 1e9)
        every = Examples(tf.cast(signals(sample), tf.float16).numpy(), offsets.astype("f"), weights)
        return every.take(is_target.any(1))

    def _gains(self, examples: Examples) -> np.ndarray:
        """By how much the scorer lowers the logarithm of each target's rank."""
        signals, stands_for = tf.cast(examples.signals, tf.float32), np.exp(examples.offsets)
        both = signals.numpy()[:, :, :2].sum(2), self._scores(signals).numpy()
        first, second = (np.log(((s >= s[:, :1]) * stands_for).sum(1)) for s in both)
        return (first - second) * examples.weights

    def _read(
        self, tables: Tables, events: Events, start: tf.Tensor, stop: tf.Tensor, seed: tf.Tensor
    ) -> Signals:
        history = History(events, start, stop)
        return Signals(tables, self._shape, history, seed if self._has_seed_item else None)

    def _joiners_of(self, *asked: tf.Tensor) -> tf.Tensor:
        return self._read(*asked).joiners()

    def _signals_of(self, *arguments: tf.Tensor) -> tf.Tensor:
        *asked, query, found, vectors = arguments
        return self._read(*asked)(query, found, partial(tf.gather, vectors))


def helps(evidence: np.ndarray) -> bool:
    """Whether the scorer has ranked unseen queries better than the first stage alone."""
    return bool(evidence[0] > 0)
