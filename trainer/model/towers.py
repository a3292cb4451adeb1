"""Towers: Keras layers from input vectors [n, inputs, d] to one vector [n, d].

A query's inputs are its encoded history, its user, its seed item and its context. An item has one.
The model scales each tower's output to unit length.
"""

import tensorflow as tf

layers, initializers = tf.keras.layers, tf.keras.initializers


class Tower(tf.keras.layers.Layer):
    def __init__(self, dimensions: int) -> None:
        super().__init__()
        self.dimensions = dimensions


class IdentityTower(Tower):
    """An item then lies where its own entry in a history points."""

    def call(self, inputs: tf.Tensor) -> tf.Tensor:
        return tf.reshape(inputs, [-1, self.dimensions])


class PerceptronTower(Tower):
    """One hidden layer of ReLUs."""

    widening = 2
    output_scale = 1.0  # the variance of the last layer's first weights, times its inputs

    def __init__(self, dimensions: int) -> None:
        super().__init__(dimensions)
        self.hidden = layers.Dense(self.widening * dimensions, "relu", True, "lecun_uniform")
        self.last = layers.Dense(
            dimensions,
            kernel_initializer=initializers.VarianceScaling(self.output_scale, "fan_in", "uniform"),
            bias_initializer=initializers.RandomUniform(-0.05, 0.05),  # No output starts at zero.
        )

    def call(self, inputs: tf.Tensor) -> tf.Tensor:
        return self.last(self.hidden(tf.reshape(inputs, [-1, inputs.shape[1] * self.dimensions])))


class ResidualTower(PerceptronTower):
    """A scaled sum of the inputs, plus a perceptron that starts near zero."""

    widening = 1
    output_scale = 0.01

    def build(self, shape: tf.TensorShape) -> None:
        self.gains = self.add_weight("gains", shape[1:], initializer="ones")

    def call(self, inputs: tf.Tensor) -> tf.Tensor:
        return super().call(inputs) + tf.reduce_sum(inputs * self.gains, 1)
