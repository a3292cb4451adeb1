import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from transforms.cooccurrence import counts
from transforms.cooccurrence.counts import count_pairs
from transforms.cooccurrence.sessions import session_matrix


@given(st.lists(st.tuples(st.integers(-3, 3), st.integers(0, 7)), min_size=1), st.integers(0, 7))
def test_counts_are_the_sessions_that_hold_both_items(events, start):
    matrix = session_matrix(*np.array(events).T, item_count=8, most_items=8, seed=0)
    found = count_pairs(matrix, range(start, 8), neighbours=8)
    holders = [{session for session, item in events if item == own} for own in range(8)]
    assert found.totals.tolist() == [len(own) for own in holders]
    assert found.pairs.toarray().tolist() == [
        [len(holders[seed] & holders[item]) * (seed != item) for item in range(8)]
        for seed in range(start, 8)
    ]


def test_a_huge_session_is_sampled_down_whatever_the_order_of_its_events():
    sessions, items = np.array([7] * 1000 + [-9, -9]), np.r_[0:500, 0:500, 1, 2]
    matrix = session_matrix(sessions, items, 500, most_items=20, seed=0)
    assert matrix.sum(1).tolist() == [2, 20]
    assert np.ptp(matrix[[1]].indices) > 250
    assert count_pairs(matrix, range(500), neighbours=500).pairs.sum() == 20 * 19 + 2
    assert (matrix != session_matrix(sessions[::-1], items[::-1], 500, 20, seed=0)).nnz == 0


@pytest.mark.parametrize("pairs_at_once", [1, 1000])
def test_pruning_keeps_the_most_frequent_and_the_most_specific(monkeypatch, pairs_at_once):
    monkeypatch.setattr(counts, "PAIRS_AT_ONCE", pairs_at_once)
    held = np.zeros((100, 5), bool)
    held[:10, 0] = held[:, 1] = held[1:, 2] = held[:4, 3] = held[9:20, 4] = True
    found = count_pairs(session_matrix(*np.nonzero(held), 5, 5, 0), range(5), neighbours=2)
    assert found.pairs.toarray()[0].tolist() == [0, 10, 0, 4, 0]
