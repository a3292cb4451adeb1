import numpy as np
import pytest
import tensorflow as tf

from trainer.inputs.history import History
from trainer.model.encoders import EmbeddedHistory
from trainer.model.frozen import FrozenTowers
from trainer.model.lookup import SortedHashes
from trainer.model.two_tower import TwoTower
from trainer.settings import Settings
from trainer.training.distribution import cluster
from trainer.training.optimiser import Optimiser

SMALL = {"dimensions": 4, "hash_buckets": 2, "history": 6, "uniform_negatives": 0}


def model_of(build, items=8, features=None, counts=1000, paper=False, **settings):
    catalogue, users = build.entities("i", items, features), build.entities("u", 3)
    model = TwoTower.of(
        Settings.of("paper" if paper else "default", **SMALL | settings), catalogue, users
    )
    model.items.assign_rows(np.broadcast_to(counts, items), inherit=False)
    model.users.assign_rows(np.full(3, 1000), inherit=False)
    return model


def test_multi_hot_features_are_a_weighted_sum(build):
    model = model_of(build, 4, [{0: 1}, {1: 1}, {0: 0.25, 1: 3}, {}])
    first, second, both, none = model.items.features(*model.items.stored(tf.range(4))).numpy()
    np.testing.assert_allclose(both, 0.25 * first + 3 * second, rtol=1e-5)
    assert first.any() and not none.any()


def test_the_papers_history_is_the_mean_of_item_embeddings(build):
    model = model_of(build, paper=True)
    inputs, (batch, events) = model.items(tf.range(8)), build.batch([[1, 2, 2], []])
    history = History(events, batch.query.start, batch.query.stop)
    pooled = model.query.encoder(EmbeddedHistory(inputs, *model.query.read(history), 6))
    np.testing.assert_allclose(pooled, [(inputs[1] + 2 * inputs[2]) / 3, np.zeros(4)], atol=1e-7)


@pytest.mark.parametrize("paper", [False, True])
def test_only_the_default_towers_know_order(build, paper):
    batch, events = build.batch([[1, 2, 3], [3, 2, 1]])
    forwards, backwards = model_of(build, paper=paper).query_vectors(batch.query, events)
    assert np.allclose(forwards, backwards, atol=1e-5) == paper
    assert np.linalg.norm(forwards[:-1]) == pytest.approx(1, abs=1e-3)


def test_rare_ids_share_hashed_rows_and_take_what_they_learned_along(build):
    items = model_of(build, counts=[5, 1, 1, 1, 0, 0, 0, 0]).items
    before = items.row.numpy()[1:]
    assert before[0] == 2 and set(before[1:]) == {0, 1}
    items.assign_rows(np.array([0, 9, 1, 1, 0, 0, 0, 0]), inherit=True)
    assert items.row.numpy()[1:].tolist() == [2, 3, *before[2:]]
    np.testing.assert_array_equal(items.table[3], items.table[before[1]])


def test_ids_that_share_a_row_are_still_each_others_negatives(build):
    model = model_of(build, counts=1, hash_buckets=1, paper=True, correction="none")
    loss = model.compute_loss((*build.batch([[], []], items=[1, 2]), np.int64(0)))
    assert loss.numpy() == pytest.approx(2 * np.log(2), rel=1e-4)


@pytest.mark.parametrize("exclude_seen", [True, False])
def test_a_seen_item_is_no_negative_where_it_would_not_be_served(build, exclude_seen):
    model = model_of(build, exclude_seen=exclude_seen, correction="none")
    loss = model.compute_loss((*build.batch([[2], [1]], items=[1, 2]), np.int64(0)))
    assert (loss < 1e-6) == exclude_seen


def test_a_grown_model_resumes_its_weights_optimiser_and_estimator(build):
    batch, events = build.batch([[1], [2, 3]], items=[4, 5], users=[0, 1])
    old = Optimiser(model_of(build), events, cluster())
    old.train([batch] * 3)
    grown = TwoTower.of(old.model.settings, build.entities("i", 11), build.entities("u", 5))
    new = Optimiser(grown, events, cluster())
    new.restore(old.state())
    before, after = old.state(), new.state()
    assert after["steps"] == after["estimator/step"] == 3
    for name in (
        "items/table",
        "optimiser/accumulator/items/table",
        "optimiser/m/query/tower/hidden/kernel",
    ):
        np.testing.assert_array_equal(after[name][: len(before[name])], before[name])
    np.testing.assert_array_equal(new.model.item_vectors()[:8], old.model.item_vectors())
    assert new.model.estimator(tf.constant([4])) == 1


@pytest.mark.parametrize("paper", [False, True])
def test_frozen_towers_on_raw_ids_equal_the_trainers(build, paper):
    features = [{number % 3: 1.0} for number in range(8)]
    model = model_of(build, 8, features, counts=[9, 9, 9, 9, 1, 1, 0, 0], paper=paper)
    towers = FrozenTowers(model, build.entities("i", 8).ids, build.entities("u", 3).ids)
    history = [["i1", "", "i5", "i1", ""], ["", "", "", "", "i7"], [""] * 5, [""] * 5]
    batch, events = build.batch([[1, 5, 1], [7], [], []], users=[0, -1, 2, -1])
    expected = model.query_vectors(batch.query, events)
    np.testing.assert_allclose(
        towers.read(["u0", "", "u2", "stranger"], history).vector, expected, atol=1e-5
    )
    assert expected[3].tolist() == [0, 0, 0, 0, 1]  # Popularity alone.

    given = tf.ragged.constant([[1]], tf.int64), tf.ragged.constant([[1.0]])
    np.testing.assert_allclose(towers.item(["i4"], given)[0], model.item_vectors()[4], atol=1e-5)
    assert towers.identify([["i3", "", "new"]]).numpy().tolist() == [[3, -1, -1]]


@pytest.mark.parametrize("paper", [False, True])
def test_a_batch_without_any_history_has_no_stray_gradient(build, paper):
    model = model_of(build, 200, paper=paper)
    batch, events = build.batch([[]] * 100, items=list(range(100)))
    batch = batch._replace(weight=np.zeros(100, "f"))
    for _ in range(20):
        tf.fill([101, 4], np.nan)  # What freed memory may hold.
        with tf.GradientTape() as tape:
            loss = model.compute_loss((batch, events, np.int64(0)), training=True)
        assert not tape.gradient(loss, model.items.table).values.numpy().any()


@pytest.mark.parametrize("size", [0, 1, 2, 255, 256, 5000])
def test_sorted_hashes_find_what_a_binary_search_does(size):
    rng = np.random.default_rng(size)
    known = np.sort(rng.integers(2**63 - 1, size=size))
    asked = np.concatenate([known, known + 1, known - 1, [0, 2**63 - 2]])
    found, position = SortedHashes(known).find(tf.constant(asked))
    np.testing.assert_array_equal(found, np.isin(asked, known))
    np.testing.assert_array_equal(position, np.searchsorted(known, asked))
