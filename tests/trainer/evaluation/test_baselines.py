from dataclasses import replace

import numpy as np
import pytest

from trainer.evaluation import neighbours, popularity
from trainer.evaluation.baselines import baseline_lists
from trainer.evaluation.lists import inner_products, ranks_in, top_lists
from trainer.evaluation.popularity import DAY, Past
from trainer.evaluation.queries import held_out
from trainer.evaluation.ranking import ranks


def past_of(items, user=-1, time=0, seed_item=-1, size=None):
    item, user, time, seed_item = np.broadcast_arrays(items, user, time, seed_item)
    counts = np.bincount(item, minlength=size or 0)
    return Past(counts, user, item, time.astype(np.int64), seed_item, np.zeros(len(item), bool))


@pytest.mark.parametrize("exclude_seen", [True, False])
@pytest.mark.parametrize("k", [5, 100])
def test_lists_are_full_distinct_active_and_unseen(random_dataset, exclude_seen, k):
    dataset = random_dataset(1)
    queries = held_out(dataset, 40, None, exclude_seen, 1000, 0)
    methods = baseline_lists(Past.read(dataset, 40), queries, dataset.active, exclude_seen, 1, k)
    assert list(methods) == ["Popularity", "Recent popularity", "Item-kNN"]
    for lists in methods.values():
        for row, user, time in zip(lists, queries.user, queries.time, strict=True):
            seen = set(dataset.past(user, time)) if exclude_seen else set()
            allowed = set(np.flatnonzero(dataset.active)) - seen
            assert len(row[row >= 0]) == len(set(row) & allowed) == min(k, len(allowed))


def test_baselines_learn_only_from_earlier_positives(random_dataset, monkeypatch):
    monkeypatch.setattr(popularity, "LATEST_EVENTS", 100)
    dataset = random_dataset(0)
    events, past = dataset.events, Past.read(dataset, 40)
    earlier = events.item[events.label & (events.time < 40)]
    assert past.counts.tolist() == np.bincount(earlier, minlength=60).tolist()
    assert 100 <= len(past.item) < len(earlier)
    assert past.item.tolist() == earlier[-len(past.item) :].tolist()


def test_neighbour_scores_match_the_dense_formula(random_dataset):
    dataset = random_dataset(2)
    past, queries = Past.read(dataset, 40), held_out(dataset, 40, None, True, 1000, 0)
    had = np.zeros((12, 60))
    had[past.user[past.user >= 0], past.item[past.user >= 0]] = 1
    norms = np.sqrt(had.sum(0) + neighbours.SHRINKAGE)
    boost = np.random.default_rng(0).random(60) * dataset.active
    similarity = had.T @ had / np.outer(norms, norms) * boost
    scored = neighbours.neighbour_scores(past, queries, boost)
    for (items, scores), user, time in zip(scored, queries.user, queries.time, strict=True):
        latest = dataset.past(user, time)[::-1][: neighbours.HISTORY]
        expected = neighbours.DECAY ** np.arange(len(latest)) @ similarity[latest]
        assert np.bincount(items, scores, 60) == pytest.approx(expected, rel=1e-4)


def test_in_a_large_log_only_close_events_pair_up(random_dataset, monkeypatch):
    monkeypatch.setattr(neighbours, "PAIRS", 1000 * 50)
    one = held_out(random_dataset(0), 0, 1, True, 1, 0)
    query = replace(one, seed_item=np.array([999]))
    ((items, _),) = neighbours.neighbour_scores(past_of(np.arange(1000), 0), query, np.ones(1000))
    assert 40 <= len(items) <= 50
    assert set(items) == set(range(1000 - len(items), 1000))


def test_without_users_items_pair_up_through_their_seed(random_dataset):
    past = past_of([1, 2, 4], seed_item=[0, 0, 3])
    query = replace(held_out(random_dataset(0), 0, 1, True, 1, 0), seed_item=np.array([1]))
    ((items, _),) = neighbours.neighbour_scores(past, query, np.ones(5))
    assert set(items) == {0, 1, 2}


def test_the_half_life_shortens_when_popularity_changes():
    days = np.arange(4000) / 100
    steady = past_of(np.arange(4000) % 3 // 2, time=days * DAY)
    shifting = past_of((days > 36).astype(int), time=days * DAY)
    assert steady.best_half_life(True, 1) == 180
    assert shifting.best_half_life(True, 1) == 1


def test_the_head_has_half_of_the_events():
    assert past_of([0, 1, 1, 1, 2, 2, 2, 2, 3, 4], size=6).head().tolist() == [0, 1, 1, 0, 0, 0]


def test_the_models_lists_agree_with_its_ranks(random_dataset):
    dataset = random_dataset(3)
    queries, active = held_out(dataset, 30, None, True, 1000, 0), dataset.active
    asked, items = (np.random.default_rng(n).normal(size=(n, 8)) for n in (len(queries), 60))
    scored = inner_products(asked, items, active)
    lists = top_lists(scored, np.flatnonzero(active), queries, True, 20)
    expected = ranks(asked, items, queries, active, True, depth=20)
    assert ranks_in(lists, queries.item).tolist() == expected.tolist()
