"""What a table's tf.Transform graph takes, from the stored rows and from a request alike."""

from collections.abc import Iterator
from typing import NamedTuple

import tensorflow as tf

from configs.sections.tables import Feature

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
