"""Calls an exported model as TF Serving does: one Session, with tensors named by signature."""

import re
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import tensorflow as tf
from google.protobuf.message import DecodeError
from google.protobuf.text_encoding import CUnescape
from tensorflow.core.protobuf.meta_graph_pb2 import SignatureDef
from tensorflow.python.saved_model.loader_impl import SavedModelLoader

from configs.errors import UserError
from transforms.runtime.environment import has_scann_op
from transforms.storage import versions

Request = Mapping[str, Any]
"""By input: an array, or a list with one value or one list for each row."""
EVENT_TYPES = {"history": "history_events", "recent": "recent_events"}
"""The input that gives a type to each entry of another."""
_ON_THIS_THREAD = tf.compat.v1.RunOptions(inter_op_thread_pool=-1)
"""One row's steps follow each other, so other threads would only add the time to wake them."""
_ASSERTION = re.compile(r"assertion failed: \[(.*?)\]\n", re.S)


class Served:
    def __init__(self, folder: str, optimised: bool = True, with_past: bool = False) -> None:
        """`folder` is one version, on the local disk.

        TF Serving optimises the graph first, which makes a signature's first call far slower.
        `with_past` adds the function `versions.PAST`, which a server must leave out.
        """
        if has_scann_op():
            import scann  # noqa: F401  Registers its op.
        options = tf.compat.v1.ConfigProto(device_count={"GPU": 0})  # It runs on the CPU alone.
        if not optimised:
            graph = options.graph_options
            graph.rewrite_options.disable_meta_optimizer = True
            graph.optimizer_options.opt_level = graph.optimizer_options.L0
            graph.optimizer_options.do_function_inlining = True  # Nested calls are slow to prepare.
        self._session = tf.compat.v1.Session(graph=tf.Graph(), config=options)
        try:
            # What `tf.compat.v1.saved_model.load` calls, without its deprecation notice.
            model = SavedModelLoader(folder).load(self._session, ["serve"])
        except (OSError, ValueError, DecodeError, tf.errors.OpError) as error:
            if "Op type not registered 'Scann>" in str(error):
                mend = "needs ScaNN's op. Use the environment that `make scann-op` builds"
            else:
                mend = "is damaged. Delete it and run `towerline export`"
            raise UserError(f"The model in {folder} {mend}.") from error
        self.signatures = dict(model.signature_def)
        if with_past and versions.PAST in model.collection_def:
            (stored,) = model.collection_def[versions.PAST].bytes_list.value
            self.signatures[versions.PAST] = SignatureDef.FromString(stored)
        self.specs = {
            signature: {
                name: tf.TensorSpec(tensor.tensor_shape, tensor.dtype, tensor.name)
                for name, tensor in definition.inputs.items()
            }
            for signature, definition in self.signatures.items()
        }

    def call(self, signature: str, request: Request) -> dict[str, np.ndarray]:
        """The model's own refusal becomes a `UserError`, without TensorFlow's stack of nodes."""
        specs, rows = self.specs[signature], len(next(iter(request.values())))
        feeds = {specs[name].name: array for name, array in filled(specs, request, rows).items()}
        fetches = {name: info.name for name, info in self.signatures[signature].outputs.items()}
        try:
            return self._session.run(fetches, feeds, _ON_THIS_THREAD if rows == 1 else None)
        except tf.errors.InvalidArgumentError as error:
            said = _ASSERTION.search(error.message + "\n")
            # TensorFlow escapes the text as C would.
            message = CUnescape(said[1]).decode(errors="replace") if said else error.message
            raise UserError(message) from None


def filled(
    specs: Mapping[str, tf.TensorSpec], request: Request, rows: int
) -> dict[str, np.ndarray]:
    """A signature's inputs. Lists are padded to one width, and what is left out is missing."""
    inputs = {
        name: dense(request[name], spec) if name in request else missing(spec, rows)
        for name, spec in specs.items()
    }
    for items, types in EVENT_TYPES.items():
        if types in specs and types not in request:
            inputs[types] = missing(specs[types], *inputs[items].shape)
    return inputs


def missing(spec: tf.TensorSpec, rows: int, width: int = 1) -> np.ndarray:
    shape = (rows, width)[: spec.shape.rank]
    return np.full(shape, "" if spec.dtype == tf.string else np.nan, spec.dtype.as_numpy_dtype)


def dense(rows: Sequence[Any] | np.ndarray, spec: tf.TensorSpec) -> np.ndarray:
    if isinstance(rows, np.ndarray) or spec.shape.rank == 1:
        return np.asarray(rows, spec.dtype.as_numpy_dtype)
    array = missing(spec, len(rows), max([1, *map(len, rows)]))
    for cells, row in zip(array, rows, strict=True):
        cells[: len(row)] = row
    return array
