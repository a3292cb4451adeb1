"""The small network that turns a candidate's signals into its score, and how it is fitted."""

from typing import NamedTuple

import numpy as np
import tensorflow as tf

from trainer.model.variables import by_path, seeded, untrained
from trainer.training.archive import Arrays
from trainer.training.checkpoint import restore

UNITS = 48
BATCH = 128
LEARNING_RATE = 0.01
PASSES, MOST_STEPS = 6, 600
WEIGHT_DECAY = 0.05


class Examples(NamedTuple):
    """Queries with some of their candidates. Candidate 0 is the one that the user chose."""

    signals: np.ndarray  # [Q, C, S] float16
    offsets: np.ndarray  # [Q, C]: the log of how many candidates each one stands for
    weights: np.ndarray  # [Q]

    def take(self, rows: np.ndarray) -> "Examples":
        return Examples(*(column[rows] for column in self))


class Scorer(tf.keras.layers.Layer):
    """The first stage's logit, plus a linear term and a perceptron over standardised signals."""

    def __init__(self, signals: int, temperature: float, seed: int) -> None:
        super().__init__()
        self.signals = signals
        self.first_stage = ((np.arange(signals) < 2)[:, None] / temperature).astype("f")
        self.mean, self.scale = untrained(tf.zeros(signals)), untrained(tf.ones(signals))
        self.queries_seen = untrained(tf.zeros([], tf.int64))
        with seeded(seed):
            self.hidden = tf.keras.layers.Dense(UNITS, "relu")
            self.last = tf.keras.layers.Dense(1, use_bias=False, kernel_initializer="zeros")
            self.linear = tf.keras.layers.Dense(1, use_bias=False, kernel_initializer="zeros")
            self(tf.zeros([1, 1, signals]))

    def call(self, signals: tf.Tensor) -> tf.Tensor:
        """[B, C, S] → [B, C]."""
        flat = tf.reshape(signals, [-1, self.signals])
        inputs = tf.clip_by_value((flat - self.mean) * self.scale, -12, 12)
        scores = tf.matmul(flat, self.first_stage) + self.linear(inputs)
        return tf.reshape(scores + self.last(self.hidden(inputs)), tf.shape(signals)[:2])

    def state(self) -> Arrays:
        return {path: variable.numpy() for path, variable in by_path(self).items()}

    def restore(self, state: Arrays) -> None:
        restore(by_path(self), state)


class Fitter:
    """Fits a scorer by a softmax over each query's candidates."""

    def __init__(self, scorer: Scorer, seed: int) -> None:
        self._scorer, self._rng = scorer, np.random.default_rng([seed, 5])
        self._rate = tf.Variable(0.0)
        self._adam = tf.keras.optimizers.legacy.Adam(self._rate.value)
        shapes: tuple[list, ...] = ([None, None, scorer.signals], [None, None], [None], [])
        self._step = tf.function(
            self._take_step, [tf.TensorSpec(s) for s in shapes], autograph=False
        )

    def fit(self, examples: Examples) -> None:
        """Goes on from the present weights, in smaller steps the more those have seen already."""
        scorer, count = self._scorer, len(examples.weights)
        seen = int(scorer.queries_seen.numpy())
        if not seen:
            sample = examples.signals[:2000].astype(np.float32)[examples.offsets[:2000] > -100]
            scorer.mean.assign(sample.mean(0))
            scorer.scale.assign(1 / np.maximum(sample.std(0), 0.1))
        novelty = count / (count + min(seen, 20 * count))
        steps = min(int(np.ceil(PASSES * novelty**0.5 * count / BATCH)), MOST_STEPS)
        order = np.concatenate([self._rng.permutation(count) for _ in range(PASSES)])
        for step in range(steps):
            signals, *rest = examples.take(order[step * BATCH : (step + 1) * BATCH])
            rate = LEARNING_RATE * novelty * min((step + 1) / 10, 1 - step / steps)
            if len(signals):
                self._step(tf.cast(signals, tf.float32), *rest, np.float32(rate))
        scorer.queries_seen.assign_add(count)

    def _take_step(
        self, signals: tf.Tensor, offsets: tf.Tensor, weights: tf.Tensor, rate: tf.Tensor
    ) -> None:
        with tf.GradientTape() as tape:
            losses = -tf.nn.log_softmax(self._scorer(signals) + offsets)[:, 0]
            loss = tf.reduce_mean(weights * losses)
        variables = self._scorer.trainable_variables
        gradients = tape.gradient(loss, variables)
        self._rate.assign(rate)
        for variable in variables:
            variable.assign(variable * (1 - WEIGHT_DECAY * rate))
        self._adam.apply_gradients(zip(gradients, variables, strict=True))
