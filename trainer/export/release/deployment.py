"""The files from which TF Serving is started. Imports no TensorFlow."""

import json

from google.protobuf.text_encoding import CEscape

from transforms.storage import files, versions

MODEL_NAME = "towerline"
IMAGE = "tensorflow/serving"
"""The CPU image. An export runs on the CPU alone, so the `-gpu` tags gain nothing."""
MOUNT = f"/models/{MODEL_NAME}"
GRPC_PORT, REST_PORT = 8500, 8501
# The image starts the server from a shell that passes no signal on, so Docker's init must signal
# the whole process group.
ENVIRONMENT = {"MODEL_NAME": MODEL_NAME, "TINI_KILL_PROCESS_GROUP": "1"}

_OWN_IMAGE = "${SERVING_IMAGE:?Name a TF Serving image that was built with the ScaNN op}"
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
    init: true
    environment: {environment}
    volumes:
      - ../serving:{mount}:ro
    ports:
      - "127.0.0.1:{grpc}:{grpc}"
      - "127.0.0.1:{rest}:{rest}"
    restart: unless-stopped
"""


def addresses(host: str, rest_port: int, grpc_port: int) -> str:
    """What a server says once it has started."""
    rest = f"http://{host}:{rest_port}/v1/models/{MODEL_NAME}"
    return f"Serving REST at {rest} and gRPC at {host}:{grpc_port}. Ctrl-C stops it."


def write(output: str, kind: str) -> None:
    base_path = CEscape(versions.base_path(output).encode(), as_utf8=False)
    models = _MODELS.format(name=MODEL_NAME, base_path=base_path)
    compose = _COMPOSE.format(
        name=MODEL_NAME,
        image=_OWN_IMAGE if kind == "scann-op" else IMAGE,
        environment=json.dumps(ENVIRONMENT),
        mount=MOUNT,
        grpc=GRPC_PORT,
        rest=REST_PORT,
    )
    files.write(files.join(output, "deploy", "models.config"), models.encode())
    files.write(files.join(output, "deploy", "compose.yaml"), compose.encode())
