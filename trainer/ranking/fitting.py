"""Fits the scorer to held-out queries, each with a sample of its candidates."""

from typing import NamedTuple, Self

import numpy as np
import tensorflow as tf
from scipy.sparse import csr_array
from scipy.special import log_softmax

from trainer.inputs.queries import Queries
from trainer.ranking.scorer import TRUST, Scorer

SAMPLED = 96  # candidates of an example
MOST_TARGETS = 32  # among them
NEVER = -1e4
FEWEST_EXAMPLES = 100

BATCH = 128
LEARNING_RATE = 0.01
PASSES, MOST_STEPS = 8, 400
WEIGHT_DECAY = 0.7

CHECKED_SHARE = 0.125  # of the examples, on which the scorer is judged before it learns them
MOST_CHECKED = 3000
SHARPNESS = (0.5, 0.65, 0.8, 0.9, 1.0, 1.15)
MEMORY = 0.9  # of the evidence so far, at each new judgement


class Examples(NamedTuple):
    signals: np.ndarray  # [Q, C, S] float16
    offsets: np.ndarray  # [Q, C]: the log of how many candidates each one stands for
    targets: np.ndarray  # [Q, C]: the reward of each that the user chose, and 0 for the others

    @classmethod
    def joined(cls, parts: list[Self]) -> Self:
        return cls(*map(np.concatenate, zip(*parts, strict=True)))

    def take(self, rows: np.ndarray) -> Self:
        return type(self)(*(column[rows] for column in self))


def baskets(
    queries: Queries, weights: np.ndarray, items: int, limit: int, rng: np.random.Generator
) -> tuple[Queries, csr_array]:
    """Up to `limit` queries, and [queries, items]: the weight of each one's targets.

    A user's events of one instant are one query, so a basket costs no more than a single click.
    """
    asker = np.where(queries.user >= 0, queries.user, -1 - np.arange(len(queries)))
    keys = np.stack([queries.time, asker, queries.seed_item], 1)
    _, first, basket = np.unique(keys, return_index=True, return_inverse=True, axis=0)
    targets = csr_array((weights, (basket, queries.item)), (len(first), items))
    kept = np.sort(rng.permutation(len(first))[:limit])
    return queries.take(first[kept]), targets[kept]


def sample(
    found: np.ndarray, targets: np.ndarray, rng: np.random.Generator
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Of candidates and their targets [B, ?]: `SAMPLED` items, their offsets and their targets.

    The targets are taken first, and the others at random.
    """
    padding = [(0, 0), (0, max(SAMPLED - found.shape[1], 0))]
    found, targets = np.pad(found, padding, constant_values=-1), np.pad(targets, padding)
    turn, is_target = rng.random(found.shape, np.float32), targets > 0
    turns = np.partition(np.where(is_target, turn, 1), MOST_TARGETS - 1, 1)
    last = turns[:, MOST_TARGETS - 1, None]
    is_taken = is_target & (turn <= last)
    columns = np.argpartition(turn + (found < 0) - 2 * is_taken, SAMPLED - 1, 1)[:, :SAMPLED]
    items, taken = (np.take_along_axis(each, columns, 1) for each in (found, targets * is_taken))
    others = np.maximum([(part >= 0).sum(1) - is_taken.sum(1) for part in (found, items)], 1)
    offsets = np.where(taken > 0, 0, np.log(others[0] / others[1])[:, None])
    return items, np.where(items >= 0, offsets, NEVER).astype(np.float32), taken


class Fitter:
    """Fits a scorer by a softmax over each query's candidates."""

    def __init__(self, scorer: Scorer, seed: int) -> None:
        self._scorer, self._rng = scorer, np.random.default_rng([seed, 5])
        self._rate = tf.Variable(0.0)
        self._adam = tf.keras.optimizers.legacy.Adam(self._rate.value)
        self.collected: list[Examples] = []
        self._all: Examples | None = None  # that it has learned, unless it came from a checkpoint
        signals = tf.TensorSpec([None, None, scorer.width], tf.float16)
        matrix = tf.TensorSpec([None, None])
        specs = [signals, matrix, matrix, tf.TensorSpec([])]
        self._step = tf.function(self._take_step, specs, autograph=False)

    def learn(self) -> None:
        """Learns the collected examples, after it is judged on some that are new to it."""
        if sum(len(part.targets) for part in self.collected) < FEWEST_EXAMPLES:
            return
        new, self.collected = Examples.joined(self.collected), []
        rows = np.arange(len(new.targets))[::-1]
        if not self._scorer.queries_seen.numpy():
            checked, first = np.split(rows, [int(CHECKED_SHARE * len(rows))])
            self.fit(new.take(first))
            self._judge(new.take(checked))
            self._all = new
            return
        self._judge(new.take(rows[:: 1 + len(rows) // MOST_CHECKED]))
        if self._all is None:
            self.update(new)
        else:
            self._all = Examples.joined([self._all, new])
            self.fit(self._all)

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

    def _judge(self, examples: Examples) -> None:
        def likelihood(logits: np.ndarray) -> float:
            """At the best sharpness, which changes no order."""
            scaled = (log_softmax(s * logits + examples.offsets, 1) for s in SHARPNESS)
            return max(np.sum(examples.targets * each) for each in scaled)

        scorer = self._scorer
        first, correction = map(np.asarray, scorer.terms(tf.cast(examples.signals, tf.float32)))
        alone = likelihood(first)
        gains = [likelihood(first + trust * correction) - alone for trust in TRUST]
        scorer.evidence = MEMORY * scorer.evidence + gains
        scorer.trust.assign(TRUST[np.argmax(scorer.evidence)])

    def _passes(self, examples: Examples, passes: int, rate: float) -> None:
        count = len(examples.targets)
        order = np.concatenate([self._rng.permutation(count) for _ in range(passes)])
        steps = min(-(-len(order) // BATCH), MOST_STEPS)
        for step in range(steps):
            now = rate * min((step + 1) / 10, 1 - step / steps)
            self._step(*examples.take(order[step * BATCH : (step + 1) * BATCH]), np.float32(now))

    def _take_step(
        self, signals: tf.Tensor, offsets: tf.Tensor, targets: tf.Tensor, rate: tf.Tensor
    ) -> None:
        with tf.GradientTape() as tape:
            logits = sum(self._scorer.terms(tf.cast(signals, tf.float32))) + offsets
            loss = -tf.reduce_sum(targets * tf.nn.log_softmax(logits)) / BATCH
        variables = self._scorer.trainable_variables
        gradients = tape.gradient(loss, variables)
        self._rate.assign(rate)
        for variable in variables:
            variable.assign(variable * (1 - WEIGHT_DECAY * rate))
        self._adam.apply_gradients(zip(gradients, variables, strict=True))
