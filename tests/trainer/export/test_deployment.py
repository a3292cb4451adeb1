"""The generated files from which TF Serving is started."""

import yaml
from google.protobuf import text_format
from tensorflow_serving.config.model_server_config_pb2 import ModelServerConfig

from trainer.export.release import deployment


def service(output):
    return yaml.safe_load((output / "deploy/compose.yaml").read_text())["services"]["towerline"]


def test_the_generated_files_hold_any_path_and_stay_on_loopback(tmp_path):
    output = tmp_path / 'a "shöp" \\ $HOME'
    deployment.write(str(output), "scann")
    models = text_format.Parse((output / "deploy/models.config").read_text(), ModelServerConfig())
    assert models.model_config_list.config[0].base_path == str(output / "serving")
    assert service(output)["ports"] == ["127.0.0.1:8500:8500", "127.0.0.1:8501:8501"]
    assert service(output)["image"] == "tensorflow/serving" and service(output)["init"]
    assert service(output)["environment"]["TINI_KILL_PROCESS_GROUP"] == "1"


def test_scanns_op_asks_for_an_image_of_the_users_own(tmp_path):
    deployment.write(str(tmp_path), "scann-op")
    assert service(tmp_path)["image"].startswith("${SERVING_IMAGE:?")
