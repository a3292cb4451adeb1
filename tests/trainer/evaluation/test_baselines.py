from dataclasses import replace

import numpy as np
import pyarrow as pa
import pytest

from trainer.evaluation.baselines import baseline_lists, neighbours, own_items
from trainer.evaluation.baselines.log import DAY, TrainingLog
from trainer.inputs.queries import held_out
from trainer.ranking.exact import Lister, inner_products, ranks, ranks_in, seen_items


def past_of(items, user=-1, time=0, seed_item=-1, size=None):
    item, user, time, seed_item = np.broadcast_arrays(items, user, time, seed_item)
    counts = np.bincount(item, minlength=size or 0)
    time, repeat = time.astype(np.int64), np.zeros(len(item), bool)
    return TrainingLog(time.max() + 1, counts, user, item, time, seed_item, repeat)


def listed(dataset, since, exclude_seen, k):
    queries = held_out(dataset, since, None, exclude_seen, 1000, 0)
    earlier = TrainingLog.read(dataset, since, len(dataset.active))
    return queries, baseline_lists(dataset, earlier, queries, dataset.active, exclude_seen, k)[0]


def recalls(dataset, since, exclude_seen, k):
    queries, methods = listed(dataset, since, exclude_seen, k)
    return {name: np.mean(ranks_in(lists, queries.item) <= k) for name, lists in methods.items()}


@pytest.mark.parametrize("exclude_seen", [True, False])
@pytest.mark.parametrize("k", [5, 100])
def test_lists_are_full_distinct_active_and_unseen(random_dataset, exclude_seen, k):
    dataset = random_dataset(1)
    dataset.released_at = np.where(np.arange(60) % 3, np.arange(60), np.nan)
    queries, methods = listed(dataset, 40, exclude_seen, k)
    expected = {"Popularity", "Recent popularity", "Item-kNN", "What follows", "Freshness"}
    assert set(methods) == expected | (set() if exclude_seen else {"Own items"})
    for lists in methods.values():
        for row, user, time in zip(lists, queries.user, queries.time, strict=True):
            seen = set(dataset.past(user, time)) if exclude_seen else set()
            allowed = set(np.flatnonzero(dataset.active)) - seen
            assert len(row[row >= 0]) == len(set(row) & allowed) == min(k, len(allowed))


def test_baselines_learn_only_from_earlier_positives(random_dataset):
    dataset = random_dataset(0)
    events, past = dataset.events, TrainingLog.read(dataset, 40, 60)
    earlier = events.item[events.label & (events.time < 40)]
    assert past.counts.tolist() == np.bincount(earlier, minlength=60).tolist()
    assert past.item.tolist() == earlier.tolist()


def test_neighbour_scores_match_the_dense_formula(random_dataset):
    dataset = random_dataset(2)
    past, queries = TrainingLog.read(dataset, 40, 60), held_out(dataset, 40, None, True, 1000, 0)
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
    shifting = past_of((days > 33).astype(int), time=days * DAY)
    assert steady.best_half_life(steady.without_last(DAY), True, 1) == 180
    assert shifting.best_half_life(shifting.without_last(DAY), True, 1) == 1


def test_the_head_has_half_of_the_events():
    assert past_of([0, 1, 1, 1, 2, 2, 2, 2, 3, 4], size=6).head().tolist() == [0, 1, 1, 0, 0, 0]


def test_the_models_lists_agree_with_its_ranks(random_dataset):
    dataset = random_dataset(3)
    queries, active = held_out(dataset, 30, None, True, 1000, 0), dataset.active
    asked, items = (np.random.default_rng(n).normal(size=(n, 8)) for n in (len(queries), 60))
    scored = inner_products(asked, items, active)
    lists = Lister(queries, True, 20)(scored, np.flatnonzero(active))
    expected = ranks(asked, items, queries, active, True, depth=20)
    assert ranks_in(lists, queries.item).tolist() == expected.tolist()


def test_own_scores_match_the_formula(random_dataset):
    dataset = random_dataset(4)
    queries, counts = held_out(dataset, 40, None, False, 1000, 0), np.arange(60)
    scored = own_items.own_scores(queries, seen_items(queries), counts, dataset.active, 5, 0.9, 0.3)
    lists = Lister(queries, False, 5)(scored, np.flatnonzero(dataset.active))
    for row, user, time in zip(lists, queries.user, queries.time, strict=True):
        latest = dataset.past(user, time)[::-1]
        scores = np.bincount(latest, 0.9 ** np.arange(len(latest)), 60) + 0.3 * np.log1p(counts)
        assert row.tolist() == np.argsort(-scores * dataset.active)[:5].tolist()


def test_successors_come_after_an_item_and_from_the_same_user(random_dataset):
    earlier = past_of([5, 0, 1, 2, 3, 4, 6, 7], [0, 0, 0, 0, 0, 0, 1, -1], seed_item=[-1] * 7 + [0])
    query = replace(held_out(random_dataset(0), 0, 1, True, 1, 0), seed_item=np.array([0]))
    ((items, scores),) = neighbours.successor_scores(earlier, query, np.ones(8))
    shares = dict(zip(items.tolist(), scores / scores.max(), strict=True))
    assert shares == pytest.approx({1: 1, 2: 1 / 2, 3: 1 / 3, 7: 1})


def test_own_items_win_where_users_buy_the_same_again(dataset_of):
    random = np.random.default_rng(0)
    user = random.integers(100, size=4000)
    dataset = dataset_of(user, 3 * user + random.integers(3, size=4000), np.arange(4000), 300)
    found = recalls(dataset, 3800, False, 3)
    assert found["Own items"] > 0.99 and found["Recent popularity"] < 0.1


def test_what_follows_wins_where_items_come_in_order(dataset_of):
    step, user = np.divmod(np.arange(4000), 200)
    dataset = dataset_of(user, (7 * user + step) % 100, np.arange(4000), 100)
    assert recalls(dataset, 3600, True, 1)["What follows"] == 1


def test_freshness_finds_unclicked_news_in_the_users_section(dataset_of):
    """Each hour brings one article a section, and a user reads that of their own."""
    hour, user = np.divmod(np.arange(4000), 100)
    dataset = dataset_of(user, 10 * hour + user % 10, (hour + user / 101) * DAY / 24, 400)
    dataset.released_at = np.arange(400) // 10 * DAY / 24
    dataset.attributes = pa.table({"author": ["a", None] * 200, "section": list("0123456789") * 40})
    found = recalls(dataset, int(39 * DAY / 24), True, 1)
    assert found.pop("Freshness") == 1 and set(found.values()) == {0}
