"""The files from which TF Serving is started. Imports no TensorFlow."""

from google.protobuf.text_encoding import CEscape

from transforms.storage import files, versions

MODEL_NAME = "towerline"
IMAGE = "tensorflow/serving"
SCANN_IMAGE = "google/tf-serving-scann"
MOUNT = f"/models/{MODEL_NAME}"
GRPC_PORT, REST_PORT = 8500, 8501

_MODELS = """\
model_config_list {{
  config {{
    name: "{name}"
    base_path: "{base_path}"
    model_platform: "tensorflow"
  }}
}}
"""

_COMPOSE = """\
# TF Serving has no authentication, so these ports are open to this machine alone.
services:
  {name}:
    image: {image}
    environment:
      MODEL_NAME: {name}
    volumes:
      - ../serving:{mount}:ro
    ports:
      - "127.0.0.1:{grpc}:{grpc}"
      - "127.0.0.1:{rest}:{rest}"
    restart: unless-stopped
"""


def image(kind: str) -> str:
    return SCANN_IMAGE if kind == "scann-op" else IMAGE


def write(output: str, kind: str) -> None:
    base_path = CEscape(versions.base_path(output).encode(), as_utf8=False)
    models = _MODELS.format(name=MODEL_NAME, base_path=base_path)
    compose = _COMPOSE.format(
        name=MODEL_NAME, image=image(kind), mount=MOUNT, grpc=GRPC_PORT, rest=REST_PORT
    )
    files.write(files.join(output, "deploy", "models.config"), models.encode())
    files.write(files.join(output, "deploy", "compose.yaml"), compose.encode())
