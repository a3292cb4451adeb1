"""Applies a table's tf.Transform graph and its vocabulary, in the pipeline and in serving."""

from collections.abc import Iterator
from typing import NamedTuple

import pyarrow as pa
import tensorflow as tf

from configs.sections.tables import Feature
from transforms.dataset import Dataset
from transforms.storage.store import damaged

OTHER_LENGTH = "needs as many numbers as the vectors that it was fitted on"

Tensors = dict[str, tf.Tensor | tf.RaggedTensor]


class GraphInput(NamedTuple):
    name: str  # in a request
    key: str  # in the graph
    column: str  # in the reader's rows, after their prefix
    spec: tf.TensorSpec  # in a request. The graph takes what has two dimensions as ragged.


def input_keys(features: dict[str, Feature]) -> dict[str, tuple[str, str]]:
    """The graph's keys for each feature's values and weights. Users' names may not be valid."""
    return {name: (f"values_{n}", f"weights_{n}") for n, name in enumerate(sorted(features))}


def graph_inputs(features: dict[str, Feature]) -> Iterator[GraphInput]:
    """One input for each feature, and one more where it has weights."""
    for name, (values_key, weights_key) in input_keys(features).items():
        feature = features[name]
        shape = [None, None] if feature.type in ("multi_hot", "vector") else [None]
        dtype = tf.float32 if feature.type in ("numeric", "vector") else tf.string
        yield GraphInput(name, values_key, name, tf.TensorSpec(shape, dtype))
        if feature.weights:
            spec = tf.TensorSpec(shape, tf.float32)
            yield GraphInput(feature.weights, weights_key, f"{name}.weights", spec)


def load_graph(folder: str) -> tf.Module:
    """The SavedModel whose `transform_fn` maps raw features to `tokens` and `weights`."""
    try:
        return tf.saved_model.load(f"{folder}/transform_fn")
    except (OSError, tf.errors.OpError) as error:
        raise damaged(folder) from error


class Vocabulary(tf.Module):
    """Tokens to indices. Hash buckets come first, so that no index moves when tokens are added."""

    def __init__(self, tokens: pa.Array, hash_buckets: int) -> None:
        super().__init__()
        self.hash_buckets = hash_buckets
        keys = tf.constant(["", *tokens.to_pylist()])  # A table cannot be empty.
        indices = tf.range(tf.size(keys, tf.int64)) + hash_buckets - 1
        self.table = tf.lookup.StaticHashTable(
            tf.lookup.KeyValueTensorInitializer(keys, indices), default_value=-1
        )

    def __call__(self, tokens: tf.Tensor) -> tf.Tensor:
        known = self.table.lookup(tokens)
        hashed = tf.strings.to_hash_bucket_fast(tokens, self.hash_buckets)
        return tf.where(known >= 0, known, hashed)


class FeatureTransform(tf.Module):
    """The transform that wrote one table's features, for inputs as a request has them."""

    def __init__(self, dataset: Dataset, table: str) -> None:
        super().__init__()
        fitted = dataset.manifest.features[table]
        self.graph = load_graph(dataset.store.path(fitted.graph))
        tokens = dataset.store.read(fitted.vocabulary)["token"]
        self.vocabulary = Vocabulary(tokens, fitted.hash_buckets)
        self._inputs = lambda: graph_inputs(fitted.features)  # Untracked by tf.Module.
        self.text_inputs = tuple(name for name, f in fitted.features.items() if f.type == "text")

    @property
    def input_specs(self) -> dict[str, tf.TensorSpec]:
        """By feature name, and by column name for weights. "" and NaN mean missing."""
        return {each.name: each.spec for each in self._inputs()}

    def __call__(self, raw: Tensors) -> tuple[tf.RaggedTensor, tf.RaggedTensor]:
        """int64 values and float32 weights, ragged [B, ?]."""
        inputs = {}
        for name, key, _, spec in self._inputs():
            dense = tf.ensure_shape(tf.convert_to_tensor(raw[name], spec.dtype), spec.shape)
            inputs[key] = tf.RaggedTensor.from_tensor(dense) if spec.shape.rank == 2 else dense
        bags = self.graph.transform_fn(inputs)
        return bags["tokens"].with_values(self.vocabulary(bags["tokens"].values)), bags["weights"]
