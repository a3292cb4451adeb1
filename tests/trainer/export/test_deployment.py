"""The manual's requests, the generated files, and how the server is started."""

import json
import re
import shutil
import subprocess
import sys
from pathlib import Path
from types import SimpleNamespace

import grpc
import numpy as np
import pytest
import tensorflow as tf
import yaml
from google.protobuf import text_format
from tensorflow_serving.apis.predict_pb2 import PredictResponse
from tensorflow_serving.config.model_server_config_pb2 import ModelServerConfig

from configs.errors import UserError
from towerline.serve import BINARY, serve
from trainer.export.release import deployment
from transforms.storage import versions

MANUAL = Path(__file__).parents[3].joinpath("docs", "serving.md").read_text()
REST = re.findall(r"curl \S+/v1/models/towerline:predict -d '(.*?)'", MANUAL, re.S)
(GRPC,) = re.findall(r"```python\n(import grpc.*?)```", MANUAL, re.S)


def test_the_manuals_rest_requests_keep_to_servings_rules(model):
    """Row format: every input is named, rows stack into one shape, and the answer is valid JSON."""
    bodies = [json.loads(body) for body in REST]
    assert len({body.get("signature_name") for body in bodies}) == 5
    for body in bodies:
        signature, rows = body.get("signature_name", "serving_default"), body["instances"]
        specs, request = model.specs[signature], {}
        assert all(row.keys() == specs.keys() for row in rows)
        for name, spec in specs.items():
            tensor = tf.constant([row[name] for row in rows], spec.dtype)
            assert spec.is_compatible_with(tensor)
            request[name] = tensor.numpy()
        for name, output in model.call(signature, request).items():
            assert len(output) == len(rows) and not name.endswith("_bytes")
            assert output.dtype == object or np.isfinite(output).all()


def test_the_manuals_grpc_request_runs(model, monkeypatch, capsys):
    def predict(request, timeout):
        signature = request.model_spec.signature_name
        assert request.model_spec.name == deployment.MODEL_NAME
        assert set(request.inputs) == model.specs[signature].keys()
        inputs = {name: tf.make_ndarray(tensor) for name, tensor in request.inputs.items()}
        outputs = model.call(signature, inputs)
        return PredictResponse(outputs={n: tf.make_tensor_proto(a) for n, a in outputs.items()})

    channel = SimpleNamespace(unary_unary=lambda *_, **__: predict)
    monkeypatch.setattr(grpc, "insecure_channel", lambda _: channel)
    exec(GRPC, {})
    assert len(re.findall(r"b'i\d+'", capsys.readouterr().out)) == 100


@pytest.mark.skipif(not shutil.which(BINARY), reason="TF Serving is not installed.")
def test_the_real_server_answers_that_request(finished_run, tmp_path, capsys):
    base, socket = versions.base_path(finished_run.output), tmp_path / "grpc"
    flags = ["--model_name=towerline", f"--model_base_path={base}", "--port=0"]
    with subprocess.Popen([BINARY, *flags, f"--grpc_socket_path={socket}"]) as server:
        try:
            grpc.channel_ready_future(grpc.insecure_channel(f"unix:{socket}")).result(120)
            exec(GRPC.replace("localhost:8500", f"unix:{socket}"), {})
        finally:
            server.kill()
    assert len(re.findall(r"b'i\d+'", capsys.readouterr().out)) == 100


def test_the_generated_files_hold_any_path_and_stay_on_loopback(tmp_path):
    output = tmp_path / 'a "shöp" \\ $HOME'
    deployment.write(str(output), "scann")
    models = text_format.Parse((output / "deploy/models.config").read_text(), ModelServerConfig())
    assert models.model_config_list.config[0].base_path == str(output / "serving")
    service = yaml.safe_load((output / "deploy/compose.yaml").read_text())["services"]["towerline"]
    assert service["ports"] == ["127.0.0.1:8500:8500", "127.0.0.1:8501:8501"]


@pytest.fixture
def started(finished_run, tmp_path, monkeypatch):
    """The arguments that `serve` gives to stand-ins, which are all that PATH holds."""
    monkeypatch.setenv("PATH", str(tmp_path))

    def start(*programs, **options):
        for program in programs:
            record = f"import json, sys; json.dump(sys.argv, open({str(tmp_path / 'argv')!r}, 'w'))"
            (tmp_path / program).write_text(f"#!{sys.executable}\n{record}; sys.exit(7)")
            (tmp_path / program).chmod(0o755)
        assert serve(finished_run, **options) == 7
        return json.loads((tmp_path / "argv").read_text())

    return start


def test_with_no_server_it_says_how_to_get_one(started):
    with pytest.raises(UserError, match="Install Docker"):
        started()


def test_docker_publishes_on_loopback(started, finished_run):
    words = started("docker", rest_port=9000)
    assert {"127.0.0.1:9000:8501", "127.0.0.1:8500:8500", "tensorflow/serving"} <= set(words)
    assert f'"source={finished_run.output}/serving"' in words[words.index("--mount") + 1]


def test_the_binary_comes_first_and_opens_no_port_unless_asked(started):
    words = started("docker", BINARY)
    assert words[0].endswith(BINARY) and [w for w in words if "port" in w.split("=")[0]] == [
        "--port=0"
    ]
    assert {"--port=8500", "--rest_api_port=8501"} <= set(started(host="0.0.0.0"))
