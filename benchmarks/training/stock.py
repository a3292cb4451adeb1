"""The two-tower model as TensorFlow Recommenders' guides build it."""

from collections.abc import Mapping

import transforms  # noqa: F401  isort: skip  Prepares the environment for TensorFlow.
import tensorflow as tf
import tensorflow_recommenders as tfrs

layers = tf.keras.layers
WIDTH, HIDDEN, TEMPERATURE = 64, 128, 0.07


class StockModel(tfrs.Model):
    """The same towers as towerline's `paper` preset, with logQ and accidental-hit removal.

    `chance` [items] is each item's chance of being in a batch. `tokens` [items, ?] holds each
    item's features, where there are any.
    """

    def __init__(
        self, users: int, chance: tf.Tensor, uniform: int, tokens: tf.RaggedTensor | None = None
    ) -> None:
        super().__init__()
        self.size, self.uniform, self.tokens = len(chance), uniform, tokens
        self.chance = 1 - (1 - chance) * (1 - 1 / self.size) ** uniform
        self.user_table = layers.Embedding(users, WIDTH)
        self.item_table = layers.Embedding(self.size, WIDTH)
        if tokens is not None:
            self.token_table = layers.Embedding(int(tf.reduce_max(tokens)) + 1, WIDTH)
        self.query_tower, self.item_tower = (
            tf.keras.Sequential(
                [layers.Dense(HIDDEN, "relu"), layers.Dense(WIDTH), layers.UnitNormalization()]
            )
            for _ in range(2)
        )
        self.task = tfrs.tasks.Retrieval(temperature=TEMPERATURE, remove_accidental_hits=True)
        self.compile(tf.keras.optimizers.legacy.Adagrad(0.1))  # The faster of Keras' two.

    def queries(self, user: tf.Tensor, history: tf.RaggedTensor) -> tf.Tensor:
        pooled = _mean(self.item_table, history)
        return self.query_tower(tf.concat([self.user_table(user), pooled], 1))

    def candidates(self, item: tf.Tensor) -> tf.Tensor:
        inputs = self.item_table(item)
        if self.tokens is not None:
            inputs = tf.concat([inputs, _mean(self.token_table, tf.gather(self.tokens, item))], 1)
        return self.item_tower(inputs)

    def compute_loss(self, inputs: Mapping[str, tf.Tensor], training: bool = False) -> tf.Tensor:
        drawn = tf.random.uniform([self.uniform], 0, self.size, inputs["item"].dtype)
        item = tf.concat([inputs["item"], drawn], 0)
        return self.task(
            self.queries(inputs["user"], inputs["history"]),
            self.candidates(item),
            candidate_sampling_probability=tf.gather(self.chance, item),
            candidate_ids=item,
            compute_metrics=False,
        )


def _mean(table: layers.Embedding, lists: tf.RaggedTensor) -> tf.Tensor:
    return tf.math.unsorted_segment_mean(table(lists.values), lists.value_rowids(), lists.nrows())
