"""Examples a second on a real log: the default towers, here and in stock layers on stock TFRS.

The peer has it easier in three ways. Its batches wait in memory. It has no dropout. And its loss
knows neither each period's popularity nor the items that a user already has.
"""

from collections.abc import Mapping

import numpy as np
import tensorflow as tf
import tensorflow_recommenders as tfrs

from benchmarks.timing import median_seconds
from benchmarks.training.logs import new_learner
from configs.config import Config
from trainer.inputs.history import PAST_SAMPLE
from trainer.model.encoders import DECAY_RATES
from trainer.training.learner import Learner
from transforms.arrays import windows

STEPS, TURNS = 12, 7
layers = tf.keras.layers


class StockTowers(tfrs.Model):
    """Like towerline's, it embeds each distinct item of a batch once. Item 0 is padding."""

    def __init__(self, learner: Learner) -> None:
        super().__init__()
        settings, bags = learner.settings, learner.catalogue.features
        width, self.size = settings.dimensions, len(learner.active)
        self.uniform, splits = settings.uniform_negatives, np.append(0, bags.splits)
        self.chance = tf.pad(
            1 - (1 - learner.inclusion()) * (1 - 1 / self.size) ** self.uniform, [[1, 0]]
        )
        self.tokens = tf.RaggedTensor.from_row_splits(bags.values, splits)
        self.token_weights = tf.RaggedTensor.from_row_splits(bags.weights, splits)
        self.user_table = layers.Embedding(learner.model.users.size, width)
        self.item_table = layers.Embedding(1 + self.size, width)
        self.token_table = layers.Embedding(max(bags.size, 1), width)
        ages = np.arange(settings.history)[::-1]
        self.log_weights = tf.Variable(-np.outer(DECAY_RATES, np.log1p(ages)), dtype=tf.float32)
        self.gains = tf.Variable(tf.ones([len(DECAY_RATES) + 2, width]))
        self.perceptron = tf.keras.Sequential(
            [layers.Flatten(), layers.Dense(width, "relu"), layers.Dense(width)]
        )
        self.task = tfrs.tasks.Retrieval(
            temperature=settings.temperature, remove_accidental_hits=True
        )
        self.compile(tf.keras.optimizers.legacy.Adagrad(0.1))  # The faster of Keras' two.

    def items(self, ids: tf.Tensor) -> tf.Tensor:
        tokens, weights = tf.gather(self.tokens, ids), tf.gather(self.token_weights, ids)
        terms = self.token_table(tokens.values) * weights.values[:, None]
        features = tf.math.unsorted_segment_sum(terms, tokens.value_rowids(), tf.size(ids))
        return self.item_table(ids) + features

    def compute_loss(self, inputs: Mapping[str, tf.Tensor], training: bool = False) -> tf.Tensor:
        latest, past = inputs["latest"], inputs["past"]
        drawn = tf.random.uniform([self.uniform], 1, 1 + self.size, tf.int32)
        item = tf.concat([inputs["item"], drawn], 0)
        parts = [item, tf.reshape(latest, [-1]), past.values]
        distinct, position = tf.unique(tf.concat(parts, 0))
        of_items, of_latest, of_past = tf.split(position, list(map(tf.size, parts)))
        vectors = self.items(distinct)

        weights = tf.exp(self.log_weights) * tf.cast(latest > 0, tf.float32)[:, None]
        events = tf.gather(vectors, tf.reshape(of_latest, tf.shape(latest)))
        pools = tf.math.l2_normalize(weights, 2) @ events / len(DECAY_RATES)
        whole = tf.math.unsorted_segment_sqrt_n(
            tf.gather(vectors, of_past), past.value_rowids(), past.nrows()
        )
        query = tf.concat([pools, whole[:, None], self.user_table(inputs["user"])[:, None]], 1)
        query = self.perceptron(query) + tf.reduce_sum(query * self.gains, 1)
        return self.task(
            tf.math.l2_normalize(query, 1),
            tf.math.l2_normalize(tf.gather(vectors, of_items), 1),
            candidate_sampling_probability=tf.gather(self.chance, item),
            candidate_ids=item,
            compute_metrics=False,
        )


def throughput(config: Config) -> dict[str, object]:
    """Both learn the same examples, by turns. The first turn, which traces, is not counted."""
    learner = new_learner(config)
    (buffer,) = learner.read(0, learner.dataset.validation_from)
    size, rng = learner.settings.batch_size, learner.rng(0)
    turns = [buffer.take(rng.choice(len(buffer), STEPS * size, False)) for _ in range(1 + TURNS)]
    step = tf.function(StockTowers(learner).train_step, reduce_retracing=True)
    seconds = []
    for turn in turns:
        ready = [_inputs(learner, turn[at : at + size], rng) for at in range(0, len(turn), size)]
        ways = (
            lambda turn=turn: learner.train(turn, "train"),
            lambda ready=ready: list(map(step, ready)),
        )
        seconds.append([median_seconds(way, 1) for way in ways])
    ours, stock = STEPS * size / np.median(seconds[1:], 0)
    return {"Batch": size, "TFRS, a second": stock, "towerline": ours, "Ratio": ours / stock}


def _inputs(learner: Learner, rows: Mapping, rng: np.random.Generator) -> dict[str, tf.Tensor]:
    user, item, time = (rows[name].to_numpy() for name in ("user", "item", "time"))
    pasts = learner.pasts
    starts, stops = pasts.before(user, time)
    at = stops[:, None] + np.arange(-learner.settings.history, 0)
    latest = np.where(at >= starts[:, None], pasts.items.take(at, mode="clip") + 1, 0)
    draws = np.minimum(stops - starts, PAST_SAMPLE)
    splits = windows(starts, starts + draws)[0]
    past = pasts.items[rng.integers(np.repeat(starts, draws), np.repeat(stops, draws))] + 1
    columns = {"user": np.maximum(user, 0), "item": item + 1, "latest": latest}
    tensors = {name: tf.constant(column, tf.int32) for name, column in columns.items()}
    return tensors | {"past": tf.RaggedTensor.from_row_splits(past, splits)}
