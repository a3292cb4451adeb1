"""Starts the real TF Serving on an output folder."""

import ipaddress
import os
import shutil
import subprocess
import tempfile
from pathlib import Path

from configs.errors import UserError
from towerline.access import Source, loaded
from trainer.export.release import deployment
from trainer.export.release.deployment import GRPC_PORT, MODEL_NAME, MOUNT, REST_PORT
from trainer.export.release.record import Export
from transforms.runtime.progress import say
from transforms.storage import versions

BINARY = "tensorflow_model_server"
EVERYWHERE = "0.0.0.0"


def serve(
    config: Source, host: str = "127.0.0.1", rest_port: int = REST_PORT, grpc_port: int = GRPC_PORT
) -> int:
    """Runs the binary on PATH, or else its Docker image, until it ends. Returns its exit code.

    TF Serving has no authentication, so only this machine can reach it unless `host` says so.
    """
    output = loaded(config).output
    versions.newest(output)
    try:
        address = ipaddress.IPv4Address("127.0.0.1" if host == "localhost" else host)
    except ValueError:
        raise UserError(f"The host must be an IPv4 address, and is {host!r}.") from None
    if rest_port == grpc_port or not all(0 < port < 65536 for port in (rest_port, grpc_port)):
        raise UserError("REST and gRPC need two different ports, from 1 to 65535.")

    if binary := shutil.which(BINARY):
        return _run_binary(binary, versions.base_path(output), address, rest_port, grpc_port)
    if docker := shutil.which("docker"):
        return _run_docker(docker, output, address, rest_port, grpc_port)
    raise UserError(
        f"Neither `{BINARY}` nor `docker` is on PATH. Install Docker, or the binary as "
        "https://www.tensorflow.org/tfx/serving/setup describes. "
        "`towerline recommend` queries the model without a server."
    )


def _run_binary(
    binary: str, base_path: str, address: ipaddress.IPv4Address, rest_port: int, grpc_port: int
) -> int:
    """The binary opens its ports on every interface. Only its Unix socket can be kept local."""
    command = [binary, f"--model_name={MODEL_NAME}", f"--model_base_path={base_path}"]
    if address.is_unspecified:
        say(f"Serving REST on port {rest_port} and gRPC on port {grpc_port}, on every interface.")
        return subprocess.call([*command, f"--port={grpc_port}", f"--rest_api_port={rest_port}"])
    if not address.is_loopback:
        raise UserError(f"`{BINARY}` cannot listen on {address} alone. Use --host {EVERYWHERE}.")
    with tempfile.TemporaryDirectory(prefix="towerline-") as folder:
        socket = Path(folder, "grpc.sock")
        say(
            f"Serving gRPC at unix:{socket}. `{BINARY}` cannot bind a port to loopback alone, so "
            f"REST is off. --host {EVERYWHERE} opens both ports to the network."
        )
        return subprocess.call([*command, "--port=0", f"--grpc_socket_path={socket}"])


def _run_docker(
    docker: str, output: str, address: ipaddress.IPv4Address, rest_port: int, grpc_port: int
) -> int:
    base_path, export = versions.base_path(output), Export.latest(output)
    if export is None or not os.path.isdir(base_path):
        raise UserError(
            f"Docker cannot mount {base_path}. Start TF Serving with the deploy/models.config "
            "beside it, on a machine that may read that folder."
        )
    source = f"source={os.path.abspath(base_path)}".replace('"', '""')  # --mount takes CSV.
    command = [
        *(docker, "run", "--rm", "--init"),
        *("--publish", f"{address}:{grpc_port}:{GRPC_PORT}"),
        *("--publish", f"{address}:{rest_port}:{REST_PORT}"),
        *("--mount", f'type=bind,"{source}",target={MOUNT},readonly'),
        *("--env", f"MODEL_NAME={MODEL_NAME}"),
        deployment.image(export.search.kind),
    ]
    say(
        f"Serving REST at http://{address}:{rest_port}/v1/models/{MODEL_NAME} and gRPC at "
        f"{address}:{grpc_port}."
    )
    return subprocess.call(command)
