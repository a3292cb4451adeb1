"""Requests that TF Serving runs before it puts a version into service."""

from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np
import tensorflow as tf
from tensorflow_serving.apis.prediction_log_pb2 import PredictionLog

from configs.serving import MAX_K
from transforms.served import missing

FILE = "assets.extra/tf_serving_warmup_requests"


def write(
    folder: Path,
    specs: dict[str, dict[str, tf.TensorSpec]],
    item: str,
    k: int,
    columns: Sequence[str],
) -> None:
    """One request a signature. They name no user, who might later be erased."""
    rare = [f'{name}=""' for name in columns if name.isidentifier()][:1]
    known: dict[str, dict[str, list]] = {
        "serving_default": {"history": [[item]]},
        # Few items meet this, which takes the request down the path of exact search too.
        "recommend_filtered": {"k": [MAX_K], "require": [rare or [""]]},
        "recommend_user": {"k": [k], "recent": [[item]]},
        "similar_items": {"item_id": [item]},
    }
    with tf.io.TFRecordWriter(str(folder / FILE)) as records:
        for signature, inputs in specs.items():
            log = PredictionLog()
            request = log.predict_log.request
            request.model_spec.signature_name = signature
            for name, spec in inputs.items():
                value = known.get(signature, {}).get(name) or missing(spec, 1)
                request.inputs[name].CopyFrom(tf.make_tensor_proto(value, spec.dtype))
            records.write(log.SerializeToString())


def read(folder: str) -> Iterator[tuple[str, dict[str, np.ndarray]]]:
    for record in tf.data.TFRecordDataset(str(Path(folder, FILE))).as_numpy_iterator():
        request = PredictionLog.FromString(record).predict_log.request
        inputs = {name: tf.make_ndarray(tensor) for name, tensor in request.inputs.items()}
        yield request.model_spec.signature_name, inputs
