import numpy as np
import pytest
import tensorflow as tf

from trainer.export.graph import IN_ORDER, step, traced


@pytest.mark.parametrize(("layer", "executor"), [("Dense", IN_ORDER), ("GRU", "")])
def test_a_step_with_a_loop_is_not_run_in_order(layer, executor):
    """A user's history encoder may be recurrent, and would block the in-order executor."""
    layer, inputs = getattr(tf.keras.layers, layer)(3), tf.ones([2, 5, 4])
    expected, own = layer(inputs), step(layer)
    caller = traced(own, [tf.TensorSpec([None, None, 4])]).get_concrete_function()
    (call,) = (op for op in caller.graph.get_operations() if op.type.endswith("Call"))
    assert call.get_attr("executor_type").decode() == executor
    np.testing.assert_allclose(caller(inputs), expected, atol=1e-6)
