"""The small network that turns a candidate's signals into its score, and how it is fitted."""

import numpy as np
import tensorflow as tf

from trainer.model.variables import by_path, seeded, untrained
from trainer.rescoring.examples import NEVER, Examples
from trainer.training.checkpoint.archive import Arrays
from trainer.training.checkpoint.weights import restore

UNITS = 48
BATCH = 128
LEARNING_RATE = 0.01
PASSES, MOST_STEPS = 8, 400
WEIGHT_DECAY = 0.7


class Scorer(tf.keras.layers.Layer):
    """The first stage's logit, plus a linear term and a perceptron over standardised signals."""

    def __init__(self, signals: int, temperature: float, seed: int) -> None:
        super().__init__()
        self.signals = signals
        self.first_stage = ((np.arange(signals) < 2)[:, None] / temperature).astype("f")
        self.mean, self.scale = untrained(tf.zeros(signals)), untrained(tf.ones(signals))
        self.trust = untrained(1.0)  # how much of its correction has held on unseen queries
        self.queries_seen = untrained(tf.zeros([], tf.int64))
        with seeded(seed):
            self.hidden = tf.keras.layers.Dense(UNITS, "relu")
            self.last = tf.keras.layers.Dense(1, use_bias=False, kernel_initializer="zeros")
            self.linear = tf.keras.layers.Dense(1, use_bias=False, kernel_initializer="zeros")
            self(tf.zeros([1, 1, signals]))

    def call(self, signals: tf.Tensor) -> tf.Tensor:
        """[B, C, S] → [B, C]."""
        first_stage, correction = self.terms(signals)
        return first_stage + self.trust * correction

    def terms(self, signals: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
        """The first stage's logits, and what the network adds to them."""
        flat, shape = tf.reshape(signals, [-1, self.signals]), tf.shape(signals)[:2]
        inputs = tf.clip_by_value((flat - self.mean) * self.scale, -12, 12)
        correction = self.linear(inputs) + self.last(self.hidden(inputs))
        return tf.reshape(tf.matmul(flat, self.first_stage), shape), tf.reshape(correction, shape)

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
        signals, matrix = (
            tf.TensorSpec([None, None, scorer.signals], tf.float16),
            tf.TensorSpec([None, None]),
        )
        specs = [signals, matrix, matrix, tf.TensorSpec([])]
        self._step = tf.function(self._take_step, specs, autograph=False)

    def fit(self, examples: Examples) -> None:
        """From all the examples that there are. It goes on from the present weights."""
        scorer = self._scorer
        if not scorer.queries_seen.numpy():
            sample = examples.take(self._rng.permutation(len(examples.targets))[:1000])
            signals = sample.signals[sample.offsets > NEVER].astype(np.float32)
            scorer.mean.assign(signals.mean(0))
            # A signal that never varied here has taught nothing, and must not count later.
            scorer.scale.assign((np.ptp(signals, 0) > 0) / np.maximum(signals.std(0), 0.1))
        self._passes(examples, PASSES, LEARNING_RATE)
        scorer.queries_seen.assign(len(examples.targets))

    def update(self, examples: Examples) -> None:
        """From new examples alone. The weights move only part of the way that these call for.

        One day's hits are a few items, whose accidents would otherwise be taken for rules.
        """
        scorer, count = self._scorer, len(examples.targets)
        before = [variable.numpy() for variable in scorer.trainable_variables]
        self._passes(examples, PASSES // 4, LEARNING_RATE / 3)
        share = count / (count + min(2 * int(scorer.queries_seen.numpy()), 10 * count))
        for variable, old in zip(scorer.trainable_variables, before, strict=True):
            variable.assign(old + share * (variable - old))
        scorer.queries_seen.assign_add(count)

    def _passes(self, examples: Examples, passes: int, rate: float) -> None:
        order = np.concatenate(
            [self._rng.permutation(len(examples.targets)) for _ in range(passes)]
        )
        steps = min(-(-len(order) // BATCH), MOST_STEPS)
        for step in range(steps):
            now = rate * min((step + 1) / 10, 1 - step / steps)
            self._step(*examples.take(order[step * BATCH : (step + 1) * BATCH]), np.float32(now))

    def _take_step(
        self, signals: tf.Tensor, offsets: tf.Tensor, targets: tf.Tensor, rate: tf.Tensor
    ) -> None:
        with tf.GradientTape() as tape:
            likelihoods = targets * tf.nn.log_softmax(
                sum(self._scorer.terms(tf.cast(signals, tf.float32))) + offsets
            )
            loss = -tf.reduce_sum(likelihoods) / BATCH
        variables = self._scorer.trainable_variables
        gradients = tape.gradient(loss, variables)
        self._rate.assign(rate)
        for variable in variables:
            variable.assign(variable * (1 - WEIGHT_DECAY * rate))
        self._adam.apply_gradients(zip(gradients, variables, strict=True))
