"""Runs the chain on held-out queries during training, with pools from an exact search."""

from collections.abc import Callable
from threading import Lock
from typing import Any, NamedTuple, TypeVar

import numpy as np
import tensorflow as tf
from scipy.sparse import csr_array

from trainer.inputs.history import History, model_inputs
from trainer.inputs.queries import Queries
from trainer.model.query import Query
from trainer.ops.threads import blas_threads
from trainer.ops.top import best_of_rows
from trainer.ranking.chain import Pool, candidates, rank
from trainer.ranking.context import Listing
from trainer.ranking.fitting import Examples, sample
from trainer.ranking.rules import NOBODY, Constraints, Found, allowed, first_k, followed
from trainer.ranking.scorer import Scorer, SecondStage
from trainer.ranking.signals import signals_of
from trainer.ranking.tables import Tables
from transforms.arrays import windows

CHUNK = 32  # queries at a time, whose signals stay in a core's cache
SCORES_AT_ONCE = 1 << 24

T = TypeVar("T")


class FirstStage(NamedTuple):
    """The towers' vectors, before they learned these queries."""

    queries: Queries
    query_vectors: np.ndarray
    item_vectors: np.ndarray
    on_offer: np.ndarray  # marks the items that may be candidates


class _Pools(NamedTuple):
    """Some of the queries, and what the search found for them."""

    query: Query
    listing: Listing
    best: Found
    qualifies: tf.Tensor  # [B, N]: on offer, and not excluded as seen

    def pool(self, size: int) -> Pool:
        def qualifying(items: tf.Tensor) -> tf.Tensor:
            is_kept = tf.gather(self.qualifies, tf.maximum(items, 0), batch_dims=1)
            return tf.where(is_kept, items, NOBODY)

        return Pool(self.listing, self.best.items[:, :size], qualifying)

    def constraints(self, k: tf.Tensor | int) -> Constraints:
        return Constraints(tf.fill(tf.shape(self.query.vector)[:1], k), self.best.items[:, :0])


class OfflineRanker:
    def __init__(self, scorer: Scorer, has_seed_item: bool, seed: int) -> None:
        self._scorer, self._has_seed_item, self._seed = scorer, has_seed_item, seed
        self._graphs: dict[Callable, Callable] = {}
        self._tracing = Lock()

    def examples(self, first: FirstStage, tables: Tables, targets: csr_array) -> list[Examples]:
        """Of the queries that have any of their `targets` among the candidates."""

        def sampled(rows: np.ndarray, pools: _Pools) -> Examples:
            found = self._run(_candidates, tables, pools).numpy()
            chosen = targets[rows[:, None], found].toarray() * (found >= 0)
            rng = np.random.default_rng([self._seed, 4, rows[0]])
            items, offsets, taken = sample(found, chosen, rng)
            signals = self._run(_signals, tables, pools, tf.constant(items)).numpy()
            return Examples(signals, offsets, taken).take(chosen.any(1))

        return self._by_chunk(first, SecondStage(self._scorer, tables).pool_size, sampled)

    def lists(self, first: FirstStage, tables: Tables, depth: int) -> np.ndarray:
        """[Q, depth]: each query's best items, padded with -1."""
        depth = min(depth, len(first.on_offer))
        pool_size = SecondStage(self._scorer, tables).pool_size

        def ranked(_: np.ndarray, pools: _Pools) -> np.ndarray:
            found = self._run(_ranked, tables, pools, tf.constant(depth))
            if depth > pool_size:
                found, _ = first_k(followed(found, pools.best), pools.constraints(depth))
            return found.items.numpy()

        # The events of a basket ask the same question.
        queries, vectors = first.queries, first.query_vectors
        keys = [queries.past_starts, queries.past_ends, queries.seed_item, vectors[:, :4]]
        _, asked, same = np.unique(np.column_stack(keys), True, True, axis=0)
        first = first._replace(queries=queries.take(asked), query_vectors=vectors[asked])
        parts = self._by_chunk(first, max(depth, pool_size), ranked)
        return np.concatenate([np.zeros((0, depth), np.int32), *parts])[same]

    def _by_chunk(
        self, first: FirstStage, count: int, work: Callable[[np.ndarray, _Pools], T]
    ) -> list[T]:
        """Calls `work` with some queries' rows, once their best `count` items are found."""
        queries, items = first.queries, len(first.on_offer)
        query = as_query(queries, first.query_vectors, self._has_seed_item)
        numbers, withdrawn = tf.range(NOBODY, items), np.flatnonzero(~first.on_offer)
        listing = Listing(tf.constant(first.item_vectors), numbers, numbers)
        size = int(np.clip(SCORES_AT_ONCE // items, 8, CHUNK))

        def searched(start: int) -> T:
            rows = np.arange(start, min(start + size, len(queries)))
            scores = first.query_vectors[rows] @ first.item_vectors.T
            scores[:, withdrawn] = -np.inf
            if not self._scorer.log.repeats:
                splits, at = windows(queries.past_starts[rows], queries.past_ends[rows])
                scores[np.repeat(rows - start, np.diff(splits)), queries.past_items[at]] = -np.inf
            top = best_of_rows(scores, count).astype(np.int32)
            own = np.take_along_axis(scores, top, 1)
            best = Found(tf.constant(np.where(own > -np.inf, top, NOBODY)), tf.constant(own))
            pools = _Pools(query.take(rows), listing, best, tf.constant(scores > -np.inf))
            return work(rows, pools)

        with blas_threads() as (threads, _):
            return list(threads.map(searched, range(0, len(queries), size)))

    def _run(self, function: Callable[..., T], tables: Tables, *inputs: Any) -> T:
        """Calls a function of the second stage as a graph, traced once for inputs of any size."""

        def on_tables(tables: Tables, *inputs: Any) -> T:
            return function(SecondStage(self._scorer, tables), *inputs)

        with self._tracing:
            if function not in self._graphs:
                graph = tf.function(on_tables, autograph=False)
                specs = tf.nest.map_structure(_of_any_size, inputs)
                self._graphs[function] = graph.get_concrete_function(tables, *specs)
        return self._graphs[function](tables, *inputs)


def as_query(queries: Queries, vectors: np.ndarray, has_seed_item: bool) -> Query:
    """Held-out queries, as the served model would have read them."""
    inputs, events = model_inputs(queries)
    history = History(events, tf.constant(inputs.start), tf.constant(inputs.stop))
    seed_item = tf.constant(inputs.seed_item) if has_seed_item else None
    return Query(tf.constant(vectors), history, seed_item)


def _ranked(stage: SecondStage, pools: _Pools, k: tf.Tensor) -> Found:
    return rank(stage, pools.query, pools.pool(stage.pool_size), pools.constraints(k), k)


def _candidates(stage: SecondStage, pools: _Pools) -> tf.Tensor:
    items = candidates(stage.context(pools.query, pools.listing), pools.pool(stage.pool_size))
    return allowed(Found(items, tf.zeros_like(items, tf.float32)), pools.constraints(0))


def _signals(stage: SecondStage, pools: _Pools, items: tf.Tensor) -> tf.Tensor:
    context = stage.context(pools.query, pools.listing)
    return tf.cast(signals_of(context, items, stage.scorer.names), tf.float16)


def _of_any_size(tensor: tf.Tensor | None) -> tf.TensorSpec | None:
    return tensor if tensor is None else tf.TensorSpec([None] * tensor.shape.rank, tensor.dtype)
