"""Writes signatures as a SavedModel, and nothing that they do not use."""

import keyword
import re
from collections.abc import Callable, Mapping
from pathlib import Path

import tensorflow as tf
from tensorflow.core.protobuf.saved_model_pb2 import SavedModel

from trainer.export.graph import traced
from trainer.export.model.checks import Specs, Tensors
from transforms.storage import versions

Signature = tuple[Callable[[Tensors], Tensors], Specs]


def save(signatures: Mapping[str, Signature], owner: tf.Module, folder: Path) -> None:
    """`owner` leads to every variable and table that the signatures read.

    Only those are saved. Given `owner` itself, TensorFlow would also trace each Keras layer in it.
    """
    functions = {name: _concrete(*signature) for name, signature in signatures.items()}
    captured = {id(tensor) for f in functions.values() for tensor in f.captured_inputs}
    root = tf.Module()
    root.state = [
        part
        for part in tf.train.TrackableView(owner).descendants()
        if isinstance(part, tf.saved_model.experimental.TrackableResource)
        or (isinstance(part, tf.Variable) and id(part.handle) in captured)
    ]
    options = tf.saved_model.SaveOptions(
        experimental_custom_gradients=False, experimental_variable_policy="save_variable_devices"
    )
    tf.autograph.experimental.do_not_convert(tf.saved_model.save)(
        root, str(folder), functions, options
    )

    # A function's arguments are identifiers. TF Serving's inputs can be any text, as columns are.
    path = folder / versions.MODEL
    saved = SavedModel.FromString(path.read_bytes())
    for signature, (_, specs) in signatures.items():
        inputs = saved.meta_graphs[0].signature_def[signature].inputs
        for name, argument in zip(specs, _arguments(specs), strict=True):
            if name != argument:
                inputs[name].CopyFrom(inputs[argument])
                del inputs[argument]
    graph = saved.meta_graphs[0]
    if versions.PAST in graph.signature_def:  # A server must not hand out a user's past.
        hidden = graph.signature_def.pop(versions.PAST).SerializeToString(deterministic=True)
        graph.collection_def[versions.PAST].bytes_list.value.append(hidden)
    path.write_bytes(saved.SerializeToString(deterministic=True))
    (folder / "fingerprint.pb").unlink()


def _concrete(
    function: Callable[[Tensors], Tensors], specs: Specs
) -> tf.types.experimental.ConcreteFunction:
    def signature(*values: tf.Tensor) -> Tensors:
        return function(dict(zip(specs, values, strict=True)))

    pairs = zip(specs.values(), _arguments(specs), strict=True)
    named = [tf.TensorSpec(spec.shape, spec.dtype, argument) for spec, argument in pairs]
    return traced(signature, named).get_concrete_function()


def _arguments(specs: Specs) -> list[str]:
    """Each input's own name where that is an identifier, and else one like it."""
    arguments: list[str] = []
    for name in specs:
        argument = re.sub(r"\W", "_", name, flags=re.ASCII)
        argument = argument if re.match("[A-Za-z]", argument) else f"input_{argument}"
        while keyword.iskeyword(argument) or argument in {*specs, *arguments} - {name}:
            argument += "_"
        arguments.append(argument)
    return arguments
