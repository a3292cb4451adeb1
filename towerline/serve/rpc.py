"""TF Serving's gRPC methods: Predict, GetModelMetadata and GetModelStatus."""

import math
from collections.abc import Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

import grpc
import numpy as np
import tensorflow as tf
from tensorflow.core.framework.tensor_pb2 import TensorProto
from tensorflow_serving.apis import get_model_metadata_pb2 as metadata
from tensorflow_serving.apis import get_model_status_pb2 as status
from tensorflow_serving.apis import model_service_pb2_grpc as models
from tensorflow_serving.apis import prediction_service_pb2_grpc as predictions
from tensorflow_serving.apis.model_pb2 import ModelSpec
from tensorflow_serving.apis.predict_pb2 import PredictRequest, PredictResponse

from configs.errors import UserError
from towerline.serve.manager import Manager, NotFound
from towerline.serve.version import DEFAULT_SIGNATURE, MAX_BYTES, Servable, check_size

# Serving answers in these typed fields, which clients read, and not in `tensor_content`.
_FIELDS = {
    tf.string: "string_val",
    tf.bool: "bool_val",
    tf.int32: "int_val",
    tf.int64: "int64_val",
    tf.float32: "float_val",
    tf.float64: "double_val",
}
MAX_MESSAGE = 2000
"""An error's text travels in a header, and clients drop headers of over 8 KB."""


def server(manager: Manager, workers: ThreadPoolExecutor) -> grpc.Server:
    # With gRPC's default of SO_REUSEPORT, a second server would silently share the port.
    options = {"grpc.max_receive_message_length": MAX_BYTES, "grpc.so_reuseport": 0}
    built = grpc.server(workers, options=list(options.items()))
    predictions.add_PredictionServiceServicer_to_server(_Service(manager), built)
    models.add_ModelServiceServicer_to_server(_Service(manager), built)
    return built


class _Service(predictions.PredictionServiceServicer, models.ModelServiceServicer):
    def __init__(self, manager: Manager) -> None:
        self._manager = manager

    def Predict(self, request: PredictRequest, context: grpc.ServicerContext) -> PredictResponse:
        with self._version(request.model_spec, context) as version:
            signature = request.model_spec.signature_name or DEFAULT_SIGNATURE
            specs = version.inputs(signature)
            if set(request.inputs) != specs.keys():
                raise UserError(f"Send the inputs {sorted(specs)}, not {sorted(request.inputs)}.")
            _check_sizes(request.inputs)
            inputs = {n: _array(n, request.inputs[n], spec.dtype) for n, spec in specs.items()}
            outputs = version.predict(signature, inputs)
            response = PredictResponse(model_spec=version.spec(signature))
            for name in dict.fromkeys(request.output_filter or outputs):
                if name not in outputs:
                    raise UserError(f"There is no output {name!r}. There are {sorted(outputs)}.")
                _fill(response.outputs[name], outputs[name])
            return response

    def GetModelMetadata(
        self, request: metadata.GetModelMetadataRequest, context: grpc.ServicerContext
    ) -> metadata.GetModelMetadataResponse:
        with self._version(request.model_spec, context) as version:
            if set(request.metadata_field) != {"signature_def"}:
                raise UserError("`metadata_field` must be ['signature_def'].")
            return version.metadata()

    def GetModelStatus(
        self, request: status.GetModelStatusRequest, context: grpc.ServicerContext
    ) -> status.GetModelStatusResponse:
        with self._version(request.model_spec, context) as version:
            return version.status()

    @contextmanager
    def _version(self, spec: ModelSpec, context: grpc.ServicerContext) -> Iterator[Servable]:
        """The version that a request names. A mistake inside the block ends the call."""
        try:
            number = spec.version.value if spec.HasField("version") else None
            yield self._manager.find(spec.name, number, spec.version_label)
        except NotFound as error:
            context.abort(grpc.StatusCode.NOT_FOUND, str(error)[:MAX_MESSAGE])
        except UserError as error:
            context.abort(grpc.StatusCode.INVALID_ARGUMENT, str(error)[:MAX_MESSAGE])


def _check_sizes(inputs: Mapping[str, TensorProto]) -> None:
    """A tensor's last value is repeated to fill its shape, so a few bytes can stand for many."""
    text_bytes = 0
    for name, tensor in inputs.items():
        shape, texts = [dimension.size for dimension in tensor.tensor_shape.dim], tensor.string_val
        check_size(name, shape)
        repeats = math.prod(shape) - len(texts)
        if repeats < 0:
            raise UserError(f"The values of `{name}` do not fit its shape.")
        if texts:
            text_bytes += sum(map(len, texts)) + repeats * len(texts[-1])
        if text_bytes > MAX_BYTES:
            raise UserError(
                f"With the last value of `{name}` repeated to fill its shape, the request has "
                f"{text_bytes:,} bytes of text, and the limit is {MAX_BYTES:,}."
            )


def _array(name: str, tensor: TensorProto, dtype: tf.DType) -> np.ndarray:
    if tensor.dtype != dtype.as_datatype_enum:
        raise UserError(f"`{name}` must have the type {dtype.name}.")
    try:
        return tf.make_ndarray(tensor)
    except (ValueError, TypeError):
        raise UserError(f"The values of `{name}` do not fit its shape.") from None


def _fill(tensor: TensorProto, array: np.ndarray) -> None:
    dtype = tf.as_dtype(array.dtype)
    tensor.dtype = dtype.as_datatype_enum
    for size in array.shape:
        tensor.tensor_shape.dim.add(size=size)
    getattr(tensor, _FIELDS[dtype]).extend(array.ravel().tolist())
