"""The two towers: input vectors in, a unit vector out."""

import numpy as np
import tensorflow as tf

from trainer.model.embeddings import START_SCALE, BagEmbedding
from trainer.model.encoders import Histories, MeanPool, RecencyPools
from trainer.model.noise import Noise
from trainer.model.variables import learned
from trainer.settings import Settings

DROPOUT = 0.1


def unit(vectors: tf.Tensor) -> tf.Tensor:
    return vectors * tf.math.rsqrt(tf.reduce_sum(tf.square(vectors), -1, keepdims=True) + 1e-6)


class Perceptron(tf.Module):
    """One hidden layer of ReLUs."""

    def __init__(self, name: str, inputs: int, settings: Settings) -> None:
        width, seed = settings.dimensions, settings.seed
        hidden = 2 * width if settings.paper else width
        # Beside a linear path it starts almost silent, and adds only what that path cannot.
        scale = hidden**-0.5 if settings.paper else 0.01
        self.first = learned(
            f"{name}/first", (inputs * width, hidden), (inputs * width) ** -0.5, seed
        )
        self.bias = learned(f"{name}/bias", (hidden,), 0.0, seed)
        self.second = learned(f"{name}/second", (hidden, width), scale, seed)
        self.offset = learned(f"{name}/offset", (width,), START_SCALE, seed)

    def __call__(self, inputs: tf.Tensor) -> tf.Tensor:
        hidden = tf.nn.relu(tf.nn.bias_add(tf.matmul(inputs, self.first), self.bias))
        return tf.nn.bias_add(tf.matmul(hidden, self.second), self.offset)


class ItemTower(tf.Module):
    """By default only a normalisation: an item then lies where its own history entry points."""

    def __init__(self, settings: Settings) -> None:
        self.perceptron = Perceptron("item_tower", 1, settings) if settings.paper else None

    def __call__(self, inputs: tf.Tensor) -> tf.Tensor:
        return unit(inputs if self.perceptron is None else self.perceptron(inputs))


class QueryTower(tf.Module):
    """A perceptron over the history pools, user, seed item and context, beside their scaled sum."""

    def __init__(self, settings: Settings, has_seed_item: bool, context_size: int) -> None:
        self.pools = MeanPool() if settings.paper else RecencyPools(settings.history)
        self.has_seed_item = has_seed_item
        self.context = (
            BagEmbedding("context/table", context_size, settings) if context_size else None
        )
        self.inputs = self.pools.size + 1 + has_seed_item + bool(context_size)
        self.width = settings.dimensions
        self.perceptron = Perceptron("query_tower", self.inputs, settings)
        self.gains = None
        if not settings.paper:
            start = np.ones((self.inputs, self.width), np.float32)
            start[: self.pools.size - 1] /= self.pools.size - 1  # The recent pools share a voice.
            self.gains = tf.Variable(start, name="query_tower/gains")

    def __call__(
        self,
        items: tf.Tensor,
        histories: Histories,
        user: tf.Tensor,
        seed_item: tf.Tensor | None,
        context: tuple[tf.RaggedTensor, tf.RaggedTensor] | None,
        noise: Noise | None = None,
    ) -> tf.Tensor:
        """[B, d], from the input vectors `user` and `seed_item` [B, d] and `items` [n, d]."""
        parts = [*self.pools(items, histories), user]
        if self.has_seed_item:
            parts.append(seed_item)
        if self.context is not None and context is not None:
            parts.append(self.context(*context))
        inputs = tf.stack(parts, 1)
        if noise is not None:
            inputs *= noise.dropout_mask(tf.shape(user), DROPOUT)[:, None]
        outputs = self.perceptron(tf.reshape(inputs, [-1, self.inputs * self.width]))
        if self.gains is not None:
            outputs += tf.reduce_sum(inputs * self.gains, 1)
        return unit(outputs)


def query_vectors(taste: tf.Tensor, informed: tf.Tensor, adds_trend: bool) -> tf.Tensor:
    """[B, d + 1]. The last dimension meets an item's trend, and is all an uninformed query has."""
    informed = tf.cast(informed, tf.float32)[:, None]
    return tf.concat([taste * informed, tf.ones_like(informed) if adds_trend else 1 - informed], 1)
