from concurrent.futures import ThreadPoolExecutor

import numpy as np
import tensorflow as tf

from trainer.ops import adagrad


def test_workers_that_update_the_same_rows_at_once_lose_no_step(monkeypatch):
    monkeypatch.setattr(adagrad, "START", 2.0**20)  # Every step then has nearly the same size.
    table, optimiser = tf.Variable(tf.zeros([500, 64])), adagrad.RowAdagrad(1024.0)
    optimiser._create_all_weights([table])

    @tf.function
    def step():
        optimiser.apply_gradients([(tf.IndexedSlices(tf.ones([500, 64]), tf.range(500)), table)])

    step()
    with ThreadPoolExecutor(4) as workers:
        list(workers.map(lambda _: step(), range(399)))
    np.testing.assert_array_equal(optimiser.get_slot(table, "accumulator"), 2.0**20 + 400)
    np.testing.assert_allclose(table, -400, atol=0.1)
