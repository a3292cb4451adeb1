"""Row sums and their gradient, against a dense matmul."""

import numpy as np
import tensorflow as tf
from hypothesis import given
from hypothesis import strategies as st

from trainer.ops.ranges import row_sums


@given(st.integers(0, 40), st.integers(1, 6), st.integers(1, 9))
def test_sums_and_gradient_equal_those_of_a_matrix_of_counts(chosen, size, count):
    rng = np.random.default_rng(chosen)
    rows, cells = (rng.integers(n, size=chosen, dtype=np.int32) for n in (size, count))
    cells.sort()
    counts = np.zeros((count, size), np.float32)
    np.add.at(counts, (cells, rows), 1)
    vectors, upstream = (tf.constant(rng.normal(size=(n, 3)), tf.float32) for n in (size, count))
    with tf.GradientTape() as tape:
        tape.watch(vectors)
        sums = row_sums(vectors, tf.constant(rows), tf.constant(cells), tf.constant(count))
    np.testing.assert_allclose(sums, counts @ vectors.numpy(), atol=1e-4)
    gradient = tape.gradient(sums, vectors, upstream)
    np.testing.assert_allclose(gradient, counts.T @ upstream.numpy(), atol=1e-4)
