import numpy as np
import pytest

from trainer.inputs.queries import held_out
from trainer.ranking import exact


def plain_ranks(scores, queries, dataset, exclude_seen):
    found = []
    for row, target in enumerate(queries.item):
        allowed = dataset.active.copy()
        if exclude_seen:
            allowed[dataset.past(queries.user[row], queries.time[row])] = False
        found.append(np.sum(scores[row, allowed] >= scores[row, target]))
    return np.array(found)


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("exclude_seen", [True, False])
@pytest.mark.parametrize("depth", [None, 40])
def test_ranks_match_a_plain_count(random_dataset, monkeypatch, seed, exclude_seen, depth):
    monkeypatch.setattr(exact, "ROUND_ITEMS", 300)
    monkeypatch.setattr(exact, "TILE_QUERIES", 32)
    dataset = random_dataset(seed, items=700)
    queries = held_out(dataset, 30, None, exclude_seen, 10_000, 0)
    random = np.random.default_rng(seed)
    asked, items = (random.integers(-3, 4, (n, 5)).astype("f") for n in (len(queries), 700))
    expected = plain_ranks(asked @ items.T, queries, dataset, exclude_seen)
    found = exact.ranks(asked, items, queries, dataset.active, exclude_seen, depth)
    assert found.tolist() == np.minimum(expected, (depth or 700) + 1).tolist()


@pytest.mark.parametrize("broken", [1.0, 0.0, np.nan])
def test_a_model_that_cannot_tell_items_apart_ranks_last(random_dataset, broken):
    dataset = random_dataset(0, items=700)
    queries = held_out(dataset, 30, None, False, 10_000, 0)
    random = np.random.default_rng(0)
    asked = random.normal(size=(len(queries), 129)).astype("f")
    items = np.tile(broken * random.normal(size=129), (700, 1)).astype("f")
    found = exact.ranks(asked, items, queries, dataset.active, False)
    assert set(found) == {dataset.active.sum()}
