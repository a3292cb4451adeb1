import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from benchmarks.similar.consistency import count_pairs
from transforms.cooccurrence.sessions import SameSession


@given(st.lists(st.tuples(st.integers(-3, 3), st.integers(0, 7)), min_size=1), st.integers(0, 7))
def test_counts_are_the_sessions_that_hold_both_items(events, start):
    counter = SameSession(8, width=8, most_items=8, seed=0).counter(*np.array(events).T)
    holders = [{session for session, item in events if item == own} for own in range(8)]
    assert counter.totals.tolist() == [len(own) for own in holders]
    assert counter.count(np.arange(start, 8)).toarray().tolist() == [
        [len(holders[seed] & holders[item]) * (seed != item) for item in range(8)]
        for seed in range(start, 8)
    ]


def test_a_huge_session_is_sampled_down_whatever_the_order_of_its_events():
    sessions, items = np.array([7] * 1000 + [-9, -9]), np.r_[0:500, 0:500, 1, 2]
    rule = SameSession(500, width=500, most_items=20, seed=0)
    matrix = rule.counter(sessions, items).sessions
    assert matrix.sum(1).tolist() == [2, 20]
    assert np.ptp(matrix[[1]].indices) > 250
    assert count_pairs(rule, sessions, items).pairs.sum() == 20 * 19 + 2
    assert (matrix != rule.counter(sessions[::-1], items[::-1]).sessions).nnz == 0


def test_pruning_keeps_the_most_frequent_and_the_most_specific():
    held = np.zeros((100, 5), bool)
    held[:10, 0] = held[:, 1] = held[1:, 2] = held[:4, 3] = held[9:20, 4] = True
    found = count_pairs(SameSession(5, width=2, most_items=5, seed=0), *np.nonzero(held))
    assert found.pairs.toarray()[0].tolist() == [0, 10, 0, 4, 0]


def test_a_tie_for_the_last_places_goes_to_the_lower_items():
    rule = SameSession(9, width=2, most_items=9, seed=0)
    found = count_pairs(rule, np.zeros(9, int), np.arange(9))
    assert found.pairs.indices.reshape(9, 2).tolist() == [[1, 2], [0, 2], *[[0, 1]] * 7]
