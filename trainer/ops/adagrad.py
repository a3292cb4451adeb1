"""The optimiser of the embedding tables."""

import tensorflow as tf

START = 0.1


class RowAdagrad(tf.keras.optimizers.legacy.Optimizer):
    """Adagrad with one accumulator for each row: the sum of its gradients' mean squares.

    A step is bound by memory, and this halves both what it touches and what a checkpoint holds.
    """

    def __init__(self, learning_rate: float) -> None:
        super().__init__("RowAdagrad")
        self._rate = learning_rate

    def get_config(self) -> dict[str, float]:
        return {"learning_rate": self._rate}

    def _create_slots(self, var_list: list[tf.Variable]) -> None:
        for table in var_list:
            self.add_slot(table, "accumulator", tf.constant_initializer(START), table.shape[:1])

    def _resource_apply_sparse(
        self, grad: tf.Tensor, handle: tf.Variable, indices: tf.Tensor
    ) -> tf.Operation:
        """`indices` are distinct: Keras has summed the gradients of a row that occurs twice."""
        accumulator = self.get_slot(handle, "accumulator")
        squares = tf.gather(accumulator, indices) + tf.reduce_mean(tf.square(grad), 1)
        tf.raw_ops.ResourceScatterUpdate(
            resource=accumulator.handle, indices=indices, updates=squares
        )
        change = grad * (-self._rate * tf.math.rsqrt(squares))[:, None]
        # Twice as fast as a scatter-add, which takes a lock for each row.
        moved = tf.gather(handle, indices) + change
        return tf.raw_ops.ResourceScatterUpdate(
            resource=handle.handle, indices=indices, updates=moved
        )
