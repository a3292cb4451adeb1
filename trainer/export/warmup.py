"""Requests that TF Serving runs before it puts a version into service."""

from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path

import numpy as np
import tensorflow as tf
from tensorflow_serving.apis.prediction_log_pb2 import PredictionLog

from configs.sections.serving import MAX_K
from transforms.served import Request, filled

FILE = "assets.extra/tf_serving_warmup_requests"


def requests(
    specs: Mapping[str, Mapping[str, tf.TensorSpec]], item: str, k: int
) -> dict[str, Request]:
    """One for each signature. They name no user, who might later be erased."""
    own = {"history": [[item]], "recent": [[item]], "item_id": [item], "k": [k]}
    return {
        signature: filled(inputs, {} if signature == "embed_item" else own, 1)
        for signature, inputs in specs.items()
    }


def write(folder: Path, requests: Mapping[str, Request], columns: Sequence[str]) -> None:
    """A long list with a filter on one of the `columns` also warms the longer searches."""
    require = [f'{name}=""' for name in columns if name.isidentifier()][:1] or [""]
    rare = {"k": np.array([MAX_K], np.int32), "require": np.array([require], object)}
    with tf.io.TFRecordWriter(str(folder / FILE)) as records:
        for signature, inputs in requests.items():
            sent = {**inputs, **rare} if signature == "recommend_filtered" else inputs
            tensors = {name: tf.make_tensor_proto(value) for name, value in sent.items()}
            request = {"model_spec": {"signature_name": signature}, "inputs": tensors}
            records.write(PredictionLog(predict_log={"request": request}).SerializeToString())


def read(folder: str) -> Iterator[tuple[str, dict[str, np.ndarray]]]:
    """Each signature's name, and its inputs."""
    for record in tf.data.TFRecordDataset(str(Path(folder, FILE))).as_numpy_iterator():
        request = PredictionLog.FromString(record).predict_log.request
        inputs = {name: tf.make_ndarray(tensor) for name, tensor in request.inputs.items()}
        yield request.model_spec.signature_name, inputs
