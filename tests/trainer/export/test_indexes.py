"""Catalogues that are awkward to partition, and the choice of an index."""

from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pyarrow as pa
import pytest
import tensorflow as tf

from configs.errors import UserError
from configs.sections.serving import Index
from trainer.export.index import choice, exact, layout
from trainer.export.index.exact import ExactIndex, Vectors
from trainer.export.index.partition import partition
from trainer.export.index.recall import is_among, recalls
from trainer.export.index.tuning import EXACTLY, Ladders, Tuner, build_index
from trainer.status import check_export
from transforms.storage import versions
from transforms.storage.store import write_table

RNG = np.random.default_rng(0)
QUERIES = RNG.normal(size=(60, 8)).astype(np.float32)
AWKWARD = {
    "one item": RNG.normal(size=(1, 8)),
    "fewer than k": RNG.normal(size=(17, 8)),
    "all equal": np.ones((400, 8)),
    "mostly equal": np.vstack([np.zeros((500, 8)), RNG.normal(size=(30, 8))]),
}


def tuned(values, queries=QUERIES, **settings):
    values = values.astype(np.float32)
    vectors, seen = Vectors(values), np.zeros((len(queries), 0), int)
    return vectors, *choice.tune(Index(k=20, **settings), vectors, choice.Demand(queries, seen), 0)


@pytest.mark.parametrize("kind", ["scann", pytest.param("scann-op", marks=pytest.mark.scann_op)])
@pytest.mark.parametrize("shape", AWKWARD)
def test_an_awkward_catalogue_reaches_its_recall(shape, kind):
    vectors, index, tuning = tuned(AWKWARD[shape], kind=kind, target_recall=1.0)
    found = index.search(QUERIES, *tuning.ladders.recommend[0])
    assert recalls(found.scores.numpy(), vectors.top(QUERIES, 20).scores).min() == 1


def test_auto_searches_exactly_where_leaves_would_not_help(monkeypatch):
    monkeypatch.setattr(choice, "EXACT_BELOW", 3000)
    rng = np.random.default_rng(1)
    noise, queries = rng.normal(size=(3000, 48)), rng.normal(size=(60, 48)).astype(np.float32)
    clustered = 0.2 * noise + np.repeat(queries, 50, 0)
    assert tuned(clustered, queries)[1].kind == "scann"
    assert tuned(clustered[1:], queries)[1].kind == "exact"
    assert tuned(noise, queries)[1].kind == "exact"


def test_similar_items_are_searched_exactly_where_leaves_would_not_help():
    """The trend decides a recommendation, and so the leaves. Similar items ignore it."""
    rng = np.random.default_rng(1)
    values, queries = (rng.normal(size=(n, 32)).astype(np.float32) for n in (4000, 60))
    values[:, -1] *= 100
    queries[:, -1] = 1
    tuning = tuned(values, queries, kind="scann")[2]
    assert 0 < tuning.ladders.recommend[0].depth < tuning.leaves / 4
    assert tuning.ladders.similar == [(21, EXACTLY, 0)]


def test_the_search_deepens_until_it_finds_what_a_second_stage_prefers():
    """The favourites are the last of each pool, which a search is the most likely to miss."""
    rng = np.random.default_rng(2)
    values, queries = (rng.normal(size=(n, 8)).astype(np.float32) for n in (4000, 300))
    favourites = np.argsort(-queries @ values.T)[:, 90:100]

    def recall(**preferred):
        vectors, seen = Vectors(values), favourites[:, :0]
        demand = choice.Demand(queries, seen, 100, **preferred)
        index, tuning = choice.tune(Index(kind="scann", k=10), vectors, demand, 0)
        found = vectors.order[index.search_at(queries, *tuning.ladders.recommend[0]).items]
        return is_among(favourites, found).mean()

    assert recall() < 0.95 <= recall(favourites=lambda _: favourites)


def test_an_index_whose_inside_is_hidden_is_tuned_by_trial():
    """As ScaNN's op is, which does not load here."""
    rng = np.random.default_rng(2)
    values, queries = (rng.normal(size=(n, 8)).astype(np.float32) for n in (1200, 100))
    vectors = Vectors(values)
    index = build_index("scann", vectors, queries, 0)
    hidden = SimpleNamespace(search_at=index.search_at, leaves=index.leaves)
    count, depth, kept = Tuner(hidden, vectors, 0.9).ladder(queries, 20)[0]

    def recall(depth, kept):
        found = index.search_at(queries, count, depth, kept).scores.numpy()
        return recalls(found, vectors.top(queries, 20).scores).mean()

    assert recall(depth, kept) >= 0.9 > recall(depth // 2, kept)
    assert depth < index.leaves and kept < vectors.size / 10


def test_a_partition_is_adjusted_while_that_is_nearly_as_good(tmp_path):
    rng = np.random.default_rng(3)
    centres = rng.normal(size=(20, 8))
    values = (centres[np.arange(3300) % 20] + 0.3 * rng.normal(size=(3300, 8))).astype(np.float32)
    first, ids = partition(values[:3000], QUERIES, 0), pa.array(np.arange(3300).astype(str))
    folder = Path(versions.path(str(tmp_path), 1))
    write_table(str(folder / versions.ITEMS), pa.table({"id": ids.take(first.items)}))
    assert layout.newest(str(tmp_path), ids) is None
    (folder / versions.MODEL).touch(), (folder / versions.RECORD).touch()
    assert layout.newest(str(tmp_path), ids) is None
    layout.write(folder, first, Ladders((), [], []))

    def next_day(values, ids):
        grown = partition(values, QUERIES, 0, layout.newest(str(tmp_path), ids).layout)
        assert sorted(grown.items) == list(range(len(values)))
        return grown

    drifted = values + 0.02 * rng.normal(size=values.shape).astype(np.float32)
    adjusted = next_day(drifted[100:], ids[100:])  # Some items have left, and others are new.
    assert adjusted.built == first.built
    cells = np.repeat(adjusted.cells.centres, np.diff(adjusted.cells.splits), 0)
    errors = ((drifted[100:][adjusted.items] - cells) ** 2).sum(1)
    assert errors[adjusted.items >= 2900].mean() < 1.3 * errors.mean()
    assert next_day(rng.permutation(values), ids).built[0] == 3300  # A model trained afresh.
    assert next_day(values[:2000], ids[:2000]).built[0] == 2000


def test_an_adjusted_index_keeps_its_ladders_only_while_they_serve(tmp_path):
    rng = np.random.default_rng(4)
    values, queries, others = (rng.normal(size=(n, 8)).astype("f") for n in (4000, 200, 200))
    answers, scores = np.argsort(-others @ values.T)[:, :10], -np.sort(-others @ values.T)[:, :20]
    demand = choice.Demand(queries, answers[:, :0], answered=(others, scores, answers))

    def ladders(earlier=None, **settings):
        vectors = Vectors(values)
        index, tuning = choice.tune(
            Index(kind="scann", k=10, **settings), vectors, demand, 0, earlier
        )
        return tuning.ladders, index.partition

    first, built = ladders()
    folder, ids = Path(versions.path(str(tmp_path), 1)), pa.array(np.arange(4000).astype(str))
    write_table(str(folder / versions.ITEMS), pa.table({"id": ids.take(built.items)}))
    (folder / versions.MODEL).touch(), (folder / versions.RECORD).touch()

    def next_day(depth, kept, **settings):
        ladder = [first.recommend[0]._replace(depth=depth, kept=kept)]
        layout.write(folder, built, Ladders(first.goal, ladder, ladder))
        found, _ = ladders(layout.newest(str(tmp_path), ids), **settings)
        return found.recommend == ladder, found.similar == ladder

    assert next_day(25, 110) == (True, True)
    assert next_day(1, 1) == next_day(999, 110) == (False, False)
    assert next_day(25, 110, target_recall=0.5) == (False, False)


def test_exact_search_in_chunks_equals_a_sort(monkeypatch):
    monkeypatch.setattr(exact, "SCORES_AT_ONCE", 7 * 17)
    values = AWKWARD["fewer than k"].astype(np.float32)
    found = ExactIndex(Vectors(values)).search(tf.constant(QUERIES), 5)
    np.testing.assert_array_equal(found.items, np.argsort(-QUERIES @ values.T)[:, :5])


def test_scann_op_fails_at_once_where_it_cannot_load(finished_run):
    with pytest.raises(UserError, match="make scann-op"):
        check_export(finished_run.model_copy(update={"index": Index(kind="scann-op")}))
