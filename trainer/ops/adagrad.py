"""The optimiser of the embedding tables."""

import tensorflow as tf

START = 0.1


class RowAdagrad(tf.keras.optimizers.legacy.Optimizer):
    """Adagrad with one accumulator for each row: the sum of its gradients' mean squares.

    A step is bound by memory, and this halves both what it touches and what a checkpoint holds.
    """

    def __init__(self, learning_rate: float, asynchronous: bool = True) -> None:
        super().__init__("RowAdagrad")
        self._rate, self._asynchronous = learning_rate, asynchronous

    def get_config(self) -> dict[str, float]:
        return {"learning_rate": self._rate, "asynchronous": self._asynchronous}

    def _create_slots(self, var_list: list[tf.Variable]) -> None:
        for table in var_list:
            self.add_slot(table, "accumulator", tf.constant_initializer(START), table.shape[:1])

    def _resource_apply_sparse(
        self, grad: tf.Tensor, handle: tf.Variable, indices: tf.Tensor
    ) -> tf.Operation:
        """`indices` are distinct: Keras has summed the gradients of a row that occurs twice."""
        accumulator = self.get_slot(handle, "accumulator")
        squares = tf.reduce_mean(tf.square(grad), 1)
        sums = tf.gather(accumulator, indices) + squares
        self._add(accumulator, indices, squares)
        return self._add(handle, indices, grad * (-self._rate * tf.math.rsqrt(sums))[:, None])

    def _add(self, variable: tf.Variable, rows: tf.Tensor, changes: tf.Tensor) -> tf.Operation:
        if self._asynchronous:  # Under the variable's lock, so that no worker's step is lost.
            return tf.raw_ops.ResourceScatterNdAdd(
                ref=variable.handle, indices=rows[:, None], updates=changes, use_locking=True
            )
        # With one writer, reading and writing back is safe, and faster.
        return tf.raw_ops.ResourceScatterUpdate(
            resource=variable.handle, indices=rows, updates=tf.gather(variable, rows) + changes
        )
