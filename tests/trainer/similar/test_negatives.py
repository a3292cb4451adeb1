from collections import Counter

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.sparse import csr_array
from scipy.sparse.csgraph import maximum_flow

from configs.errors import UserError
from transforms.negatives import balanced_negatives


def pairs(negatives):
    return list(zip(negatives.users.tolist(), negatives.items.tolist(), strict=True))


def most_negatives(liked):
    """The maximum flow from a source through users, free cells and items to a sink."""
    users, items = liked.shape
    capacity = np.zeros((users + items + 2,) * 2, np.int32)
    capacity[-2, :users] = liked.sum(1)
    capacity[:users, users:-2] = ~liked
    capacity[users:-2, -1] = liked.sum(0)
    return maximum_flow(csr_array(capacity), users + items, users + items + 1).flow_value


def check(liked, seed):
    negatives = balanced_negatives(*np.nonzero(liked), seed)
    drawn = np.zeros(liked.shape, int)
    np.add.at(drawn, (negatives.users, negatives.items), 1)
    assert (drawn + liked).max() <= 1
    assert (drawn.sum(0) <= liked.sum(0)).all() and (drawn.sum(1) <= liked.sum(1)).all()
    assert drawn.sum() == most_negatives(liked) == liked.sum() - negatives.shortfall
    return negatives


@pytest.mark.parametrize("seed", range(20))
def test_the_matchbox_example_balances_exactly(seed):
    users, items = ["u1", "u2", "u2", "u3", "u4"], ["i1", "i1", "i3", "i2", "i4"]
    negatives = balanced_negatives(users, items, seed)
    assert negatives.shortfall == 0
    assert (sorted(negatives.users), sorted(negatives.items)) == (sorted(users), sorted(items))
    assert len({*pairs(negatives), *zip(users, items, strict=True)}) == 10


@settings(derandomize=True, deadline=None, max_examples=200)
@given(st.integers(1, 12), st.integers(1, 12), st.floats(0, 1), st.integers(0, 10**6))
def test_small_grids_match_the_maximum_flow(users, items, density, seed):
    check(np.random.default_rng(seed).random((users, items)) < density, seed)


@pytest.mark.parametrize("scale", [0.02, 0.1, 0.5, 2])
def test_heavy_users_and_items_match_the_maximum_flow(scale):
    rng = np.random.default_rng(0)
    odds = scale * np.outer(rng.pareto(1.2, 300), rng.pareto(1.2, 200))
    check(rng.random(odds.shape) < odds / (1 + odds), seed=1)


def test_a_staircase_needs_long_chains_of_exchanges():
    check(np.tri(60, k=-1, dtype=bool) | np.eye(60, k=7, dtype=bool), seed=0)


def test_an_item_that_most_users_like_falls_short_by_the_excess():
    liked = np.eye(10, 11, k=1, dtype=bool)
    liked[:8, 0] = True
    assert check(liked, seed=0).shortfall == 8 - 2


def test_the_draw_depends_on_the_seed_but_not_on_order_or_repeats():
    users, items = np.random.default_rng(0).integers(50, size=(2, 300))
    first = pairs(balanced_negatives(users, items, 1))
    assert first == sorted(first)
    assert first == pairs(balanced_negatives(np.tile(users[::-1], 2), np.tile(items[::-1], 2), 1))
    assert len(set(first) & set(pairs(balanced_negatives(users, items, 2)))) < len(first) / 3


def test_every_free_cell_is_about_as_likely():
    draws = Counter(
        pair for seed in range(300) for pair in pairs(balanced_negatives(range(4), range(4), seed))
    )
    assert len(draws) == 12 and all(70 < count < 130 for count in draws.values())


def test_ids_keep_their_type():
    negatives = balanced_negatives(np.array([2**40, -7]), np.array([3, 9], np.int32))
    assert pairs(negatives) == [(-7, 3), (2**40, 9)]
    assert negatives.items.dtype == np.int32


@pytest.mark.parametrize(
    ("users", "items", "message"),
    [([1, 2], [1], "one item for each"), ([[1]], [1], "one dimension"), ([None], [1], "missing")],
)
def test_bad_arrays_are_refused(users, items, message):
    with pytest.raises(UserError, match=message):
        balanced_negatives(users, items)
