"""The two baselines that the experiments bring themselves."""

import numpy as np
import pytest
import tensorflow as tf
from scipy.special import log_softmax

from benchmarks.papers.links import Gramian
from benchmarks.papers.softmax import FullSoftmax

QUERIES, ITEMS = np.split(np.random.default_rng(0).normal(size=(11, 5)).astype("f"), [4])
POSITIVES, UNIFORM = [3, 1, 3, 6], [0, 1, 5]
SCORES = QUERIES @ ITEMS.T


def loss_of(task):
    columns = task.columns(tf.constant(POSITIVES), tf.constant(UNIFORM))
    candidates = tf.gather(ITEMS, columns.ids)
    return float(
        task.loss_over(tf.constant(QUERIES), candidates, columns, columns.of[:4], tf.ones(4))
    )


def test_the_gramian_term_is_the_mean_squared_score_of_all_pairs():
    on_links = np.sum((SCORES[range(4), POSITIVES] - 1) ** 2)
    expected = on_links + 3 * np.sum(np.mean(SCORES[:, UNIFORM] ** 2, axis=1))
    assert loss_of(Gramian(1.0, None, 7, penalty=3)) == pytest.approx(expected, rel=1e-4)


def test_the_full_softmax_is_over_every_item():
    expected = -log_softmax(SCORES / 0.5, axis=1)[range(4), POSITIVES].sum()
    assert loss_of(FullSoftmax(0.5, None, 7)) == pytest.approx(expected, rel=1e-4)
