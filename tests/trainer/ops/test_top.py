"""The fast ways to a top k, against a plain sort."""

import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from trainer.ops.top import best, exact_top


@given(st.integers(0, 4000), st.integers(1, 30), st.integers(1, 500))
def test_best_agrees_with_sorting(size, k, levels):
    scores = np.random.default_rng(size).integers(levels, size=size).astype(np.float32)
    scores[scores == 0] = -np.inf
    top = best(scores, k)
    assert np.array_equal(scores[top], -np.sort(-scores)[:k])
    assert len(set(top)) == len(top)


@given(st.integers(1, 5000), st.integers(1, 9), st.integers(1, 30), st.integers(1, 50))
def test_exact_top_agrees_with_sorting(size, rows, k, levels):
    rng = np.random.default_rng(size)  # Small integers: the products are exact, and many tie.
    items, queries = (np.float32(rng.integers(-levels, levels, (n, 3))) for n in (size, rows))
    every = queries @ items.T
    found, scores = exact_top(items, queries, k)
    assert np.array_equal(scores, -np.sort(-every)[:, :k])
    assert np.array_equal(scores, np.take_along_axis(every, found, 1))
    assert all(len(set(row)) == len(row) for row in found.tolist())
