"""One loaded version: the requests that it takes, and its answers."""

import math
import posixpath
from collections.abc import Mapping, Sequence

import numpy as np
import tensorflow as tf
from tensorflow_serving.apis.get_model_metadata_pb2 import GetModelMetadataResponse, SignatureDefMap
from tensorflow_serving.apis.get_model_status_pb2 import GetModelStatusResponse, ModelVersionStatus
from tensorflow_serving.apis.model_pb2 import ModelSpec

from configs.errors import UserError
from configs.sections.serving import MAX_K
from trainer.export import warmup
from trainer.export.release.deployment import MODEL_NAME
from transforms.served import Served
from transforms.storage import versions

DEFAULT_SIGNATURE = "serving_default"
MAX_BYTES = 16 << 20
MAX_RANK = 8
MAX_ROWS = 2000
MAX_VALUES = 2_000_000
"""In one input, or in one output. A small request can ask for a huge answer."""


class Servable:
    def __init__(self, folder: str) -> None:
        """Loads it and runs its warm-up requests, so that no caller waits for the first call."""
        self.number = int(posixpath.basename(folder))
        with versions.on_local_disk(folder) as local:
            self._model = Served(local)
            for signature, request in warmup.read(local):
                self._model.call(signature, request)
        self._shapes = {
            signature: {name: spec.shape.as_list() for name, spec in specs.items()}
            for signature, specs in self._model.specs.items()
            if specs  # The signature that initialises the tables has no inputs.
        }

    def inputs(self, signature: str) -> dict[str, tf.TensorSpec]:
        if signature not in self._shapes:
            known = sorted(self._shapes)
            raise UserError(f"The model has no signature {signature!r}. It has: {known}.")
        return self._model.specs[signature]

    def predict(self, signature: str, inputs: Mapping[str, np.ndarray]) -> dict[str, np.ndarray]:
        """`inputs` holds every input of the signature."""
        rows = self._rows(signature, inputs)
        k = inputs["k"].max() if "k" in inputs and inputs["k"].dtype == np.int32 else 0
        if k <= MAX_K and rows * int(k) > MAX_VALUES:  # The model itself refuses a larger k.
            raise UserError(f"{rows:,} rows times `k` is over the limit of {MAX_VALUES:,}.")
        return self._model.call(signature, inputs)

    def spec(self, signature: str = "") -> ModelSpec:
        return ModelSpec(name=MODEL_NAME, version={"value": self.number}, signature_name=signature)

    def status(self) -> GetModelStatusResponse:
        state = ModelVersionStatus(
            version=self.number, state=ModelVersionStatus.AVAILABLE, status={}
        )
        return GetModelStatusResponse(model_version_status=[state])

    def signatures(self) -> SignatureDefMap:
        return SignatureDefMap(signature_def=self._model.signatures)

    def metadata(self) -> GetModelMetadataResponse:
        response = GetModelMetadataResponse(model_spec=self.spec())
        response.metadata["signature_def"].Pack(self.signatures())
        return response

    def _rows(self, signature: str, inputs: Mapping[str, np.ndarray]) -> int:
        """The size of the batch, once every input is known to have the right shape."""
        for name, wanted in self._shapes[signature].items():
            shape = inputs[name].shape
            fits = (size in (None, actual) for size, actual in zip(wanted, shape, strict=True))
            if len(shape) != len(wanted) or not all(fits):
                expected = ", ".join(["rows", *(str(size or "any") for size in wanted[1:])])
                raise UserError(f"`{name}` must have shape [{expected}], and has {list(shape)}.")
        sizes = {name: len(array) for name, array in inputs.items()}
        rows = max(sizes.values())
        # One k may serve all the rows.
        if any(size != rows and (name, size) != ("k", 1) for name, size in sizes.items()):
            counts = ", ".join(f"`{name}` has {size:,}" for name, size in sizes.items())
            raise UserError(f"The inputs must have the same number of rows: {counts}.")
        if rows == 0:
            raise UserError("The request has no rows.")
        return rows


def check_size(name: str, shape: Sequence[int]) -> None:
    """Refuses an input that is too large, before it is decoded."""
    if len(shape) > MAX_RANK:
        raise UserError(f"`{name}` has {len(shape):,} dimensions, and the limit is {MAX_RANK}.")
    if shape and shape[0] > MAX_ROWS:
        raise UserError(f"`{name}` has {shape[0]:,} rows, and the limit is {MAX_ROWS:,}.")
    if min(shape, default=0) < 0 or math.prod(filter(None, shape)) > MAX_VALUES:
        raise UserError(f"`{name}` has shape {list(shape)}. The limit is {MAX_VALUES:,} values.")
