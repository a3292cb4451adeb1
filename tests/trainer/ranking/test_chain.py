"""Fitting, evaluation and the gate, beside a plain version of the ranking in NumPy."""

from types import SimpleNamespace

import numpy as np
import pytest
import tensorflow as tf
from scipy.sparse import csr_array

from trainer.export.index.exact import Vectors
from trainer.export.release.expected import exact_lists
from trainer.export.requests import padded
from trainer.inputs.queries import Queries
from trainer.ranking.context import SOURCES, Listing, LogTraits
from trainer.ranking.offline import FirstStage, OfflineRanker, as_query
from trainer.ranking.scorer import Scorer, SecondStage
from trainer.ranking.signals import signals_of
from trainer.ranking.tables import ITEM_SIGNALS, KINDS, tables_of
from transforms.cooccurrence.neighbours import Neighbours

ITEMS, QUERIES, POOL = 1200, 40, 400


@pytest.fixture(scope="module", params=[False, True], ids=["new items", "repeats"])
def case(request):
    """Random tables and weights. The first user has had most of their best items."""
    rng, repeats = np.random.default_rng(0), request.param
    items, vectors = (rng.normal(size=(n, 9)).astype("f") for n in (ITEMS, QUERIES))
    pasts = [rng.integers(ITEMS, size=rng.integers(30)) for _ in range(QUERIES)]
    pasts[0] = np.argsort(-items @ vectors[0])[:600]
    splits, none = np.cumsum([0, *map(len, pasts)]), np.full(QUERIES, -1)
    queries = Queries(none, none, none, none, splits[:-1], splits[1:], np.concatenate(pasts))

    near = Neighbours.empty(ITEMS, 32)
    near.items[:], near.counts[:], near.totals[:] = rng.integers(ITEMS, size=(ITEMS, 32)), 2, 9
    columns = {
        "signals": rng.random((1 + ITEMS, sum(n for n, _ in ITEM_SIGNALS.values())), "f"),
        "born": rng.random(1 + ITEMS, "f"),
        "kinds": rng.integers(20, size=(1 + ITEMS, KINDS), dtype=np.int32),
        "newest": rng.integers(ITEMS, size=48, dtype=np.int32),
    }
    scorer = Scorer(LogTraits(repeats, 0), 1.0, 0)
    scorer.linear.kernel.assign(rng.normal(size=(scorer.width, 1)))
    first = FirstStage(queries, vectors, items, rng.random(ITEMS) < 0.9)
    stage = SecondStage(scorer, tables_of(columns, near))
    seen = [past[: 0 if repeats else None] for past in pasts]
    ranker = OfflineRanker(scorer, False, 0)
    return SimpleNamespace(
        first=first, stage=stage, seen=seen, ranker=ranker, plain=plain(first, stage, seen)
    )


def plain(first, stage, seen):
    """For each query: its rescored candidates in order, their scores, and the towers' rest."""
    listing = Listing.of(tf.constant(first.item_vectors), np.arange(ITEMS))
    context = stage.context(as_query(first.queries, first.query_vectors, False), listing)
    every = tf.tile([tf.range(ITEMS)], [QUERIES, 1])
    scores = stage.scorer(signals_of(context, every, stage.scorer.names)).numpy()
    others = np.hstack([source(context) for source in SOURCES]) - 1
    lists = []
    for row, vector in enumerate(first.query_vectors):
        order = np.argsort(-first.item_vectors @ vector)
        order = order[first.on_offer[order] & ~np.isin(order, seen[row])]
        is_scored = (np.arange(len(order)) < POOL) | np.isin(order, others[row])
        scored = order[is_scored][np.argsort(-scores[row, order[is_scored]])]
        lists.append(
            SimpleNamespace(items=scored, scores=scores[row, scored], rest=order[~is_scored])
        )
    return lists


@pytest.mark.parametrize("depth", [10, 700])
def test_evaluation_ranks_as_the_plain_version(case, depth):
    lists = case.ranker.lists(case.first, case.stage.tables, depth)
    for found, own in zip(lists, case.plain, strict=True):
        assert found[found >= 0].tolist() == [*own.items, *own.rest][:depth]


def test_fitting_learns_only_from_targets_that_are_candidates(case):
    """Every other query's target is the last of its candidates, and else the first beyond them."""
    chosen = [own.rest[0] if row % 2 else own.items[-1] for row, own in enumerate(case.plain)]
    targets = csr_array((np.ones(QUERIES, "f"), (range(QUERIES), chosen)), (QUERIES, ITEMS))
    parts = case.ranker.examples(case.first, case.stage.tables, targets)
    signals, offsets, taken = map(np.concatenate, zip(*parts, strict=True))
    kept = case.plain[::2]
    np.testing.assert_allclose(np.exp(offsets).sum(1), [len(own.items) for own in kept], 1e-4)
    scores = case.stage.scorer(signals[taken > 0][None].astype("f"))[0]
    np.testing.assert_allclose(scores, [own.scores[-1] for own in kept], atol=0.05)


def test_the_gate_expects_the_plain_version(case):
    first = case.first
    vectors, query = (
        Vectors(first.item_vectors, first.on_offer),
        as_query(first.queries, first.query_vectors, False),
    )
    seen = padded(np.cumsum([0, *map(len, case.seen)]), np.concatenate(case.seen))
    best = vectors.top(first.query_vectors, 2 * POOL)
    (items, scores), _ = exact_lists(case.stage, vectors, query, best, seen, 10)
    for found, own_scores, own in zip(items, scores, case.plain, strict=True):
        assert found[found >= 0].tolist() == own.items.tolist()
        np.testing.assert_allclose(own_scores[found >= 0], own.scores, atol=1e-4)
