import grpc
import numpy as np
import pytest
import tensorflow as tf
from tensorflow.core.framework.tensor_pb2 import TensorProto
from tensorflow_serving.apis.get_model_metadata_pb2 import GetModelMetadataRequest, SignatureDefMap
from tensorflow_serving.apis.get_model_status_pb2 import GetModelStatusRequest, ModelVersionStatus
from tensorflow_serving.apis.model_service_pb2_grpc import ModelServiceStub
from tensorflow_serving.apis.predict_pb2 import PredictRequest
from tensorflow_serving.apis.prediction_service_pb2_grpc import PredictionServiceStub

from towerline.serve import rpc
from towerline.serve.version import MAX_BYTES

MODEL = {"name": "towerline"}
ASKED = {"user_id": ["u1", "u2"], "history": [["i3", "i7"], ["", "i9"]]}
Code = grpc.StatusCode


def request(spec=MODEL, outputs=(), **changes):
    inputs = {
        name: value if isinstance(value, TensorProto) else tf.make_tensor_proto(value)
        for name, value in (ASKED | changes).items()
        if value is not None
    }
    return PredictRequest(model_spec=spec, inputs=inputs, output_filter=outputs)


def strings(*shape, values):
    dimensions = {"dim": [{"size": size} for size in shape]}
    return TensorProto(dtype="DT_STRING", tensor_shape=dimensions, string_val=values)


def test_predict_gives_the_models_own_answer_in_typed_fields(channel, bare):
    response = PredictionServiceStub(channel).Predict(request())
    expected = bare.call("serving_default", ASKED)
    assert response.model_spec.version.value == 1
    assert (tf.make_ndarray(response.outputs["item_ids"]) == expected["item_ids"]).all()
    scores = response.outputs["scores"].float_val
    np.testing.assert_allclose(scores, expected["scores"].ravel(), 1e-4, 1e-4)
    only = PredictionServiceStub(channel).Predict(request(outputs=["scores"]))
    assert list(only.outputs) == ["scores"]


@pytest.mark.parametrize(
    ("changes", "code", "reason"),
    [
        ({"history": None}, Code.INVALID_ARGUMENT, "history"),
        ({"history": ["i3", "i7"]}, Code.INVALID_ARGUMENT, "`history` must have shape"),
        ({"user_id": [1, 2]}, Code.INVALID_ARGUMENT, "`user_id` must have the type string"),
        ({"user_id": ["u1"]}, Code.INVALID_ARGUMENT, "`user_id` has 1"),
        ({"history": strings(2, 10**10, values=[b""])}, Code.INVALID_ARGUMENT, "limit"),
        ({"history": strings(2, 1, values=[b""] * 3)}, Code.INVALID_ARGUMENT, "`history`"),
        ({"history": strings(2000, 1000, values=[b"i" * 4000])}, Code.INVALID_ARGUMENT, "repeated"),
        ({"history": strings(*[2] * 100_000, values=[b""])}, Code.INVALID_ARGUMENT, "dimensions"),
        ({"history": strings(2, 2**62, 0, values=[])}, Code.INVALID_ARGUMENT, "limit"),
        ({"outputs": ["other"]}, Code.INVALID_ARGUMENT, "'other'"),
        ({"spec": {"name": "other"}}, Code.NOT_FOUND, "'other'"),
        ({"spec": MODEL | {"version": {"value": 2}}}, Code.NOT_FOUND, "Version 2"),
        ({"user_id": [b"u" * MAX_BYTES]}, Code.RESOURCE_EXHAUSTED, "larger than max"),
    ],
)
def test_a_bad_request_is_told_why(channel, changes, code, reason):
    with pytest.raises(grpc.RpcError) as refused:
        PredictionServiceStub(channel).Predict(request(**changes))
    assert refused.value.code() == code and reason in refused.value.details()


@pytest.mark.parametrize("dtype", [bool, np.int32, np.int64, np.float32, np.float64])
def test_an_output_of_any_plain_type_is_sent_in_its_field(dtype):
    tensor, output = TensorProto(), np.array([[1, 0], [0, 1]], dtype)
    rpc._fill(tensor, output)
    assert not tensor.tensor_content
    np.testing.assert_array_equal(tf.make_ndarray(tensor), output, strict=True)


def test_repeated_values_are_taken_up_to_the_size_of_a_request(channel):
    predict = PredictionServiceStub(channel).Predict
    repeated = predict(request(history=strings(2, 2, values=[b"i3", b"i7"])))
    assert repeated == predict(request(history=[["i3", "i7"], ["i7", "i7"]]))
    over_half = [b"i" * (MAX_BYTES // 4 + 1)]
    with pytest.raises(grpc.RpcError, match="repeated"):
        predict(
            request(user_id=strings(2, values=over_half), history=strings(2, 1, values=over_half))
        )


def test_bytes_that_are_no_request_log_nothing(channel, caplog):
    with pytest.raises(grpc.RpcError, match="deserializing"):
        channel.unary_unary("/tensorflow.serving.PredictionService/Predict")(b"\xff\xff")
    assert caplog.records == []


def test_status_and_metadata(channel):
    status = ModelServiceStub(channel).GetModelStatus(GetModelStatusRequest(model_spec=MODEL))
    (state,) = status.model_version_status
    assert (state.version, state.state) == (1, ModelVersionStatus.AVAILABLE)
    asked = GetModelMetadataRequest(model_spec=MODEL, metadata_field=["signature_def"])
    signatures = SignatureDefMap()
    PredictionServiceStub(channel).GetModelMetadata(asked).metadata["signature_def"].Unpack(
        signatures
    )
    assert set(signatures.signature_def["serving_default"].inputs) == set(ASKED)
