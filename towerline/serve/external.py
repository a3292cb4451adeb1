"""Starts the real TF Serving on an output folder: its binary, or its Docker image."""

import os
import shutil
import signal
import subprocess
import sys
import tempfile
import threading
from ipaddress import IPv4Address
from pathlib import Path

from configs.errors import UserError
from trainer.export.release import deployment
from trainer.export.release.deployment import GRPC_PORT, MODEL_NAME, MOUNT, REST_PORT
from trainer.records.export import Export
from transforms.runtime.progress import say
from transforms.storage import versions

BINARY = "tensorflow_model_server"
EVERYWHERE = "0.0.0.0"
DAEMON_SECONDS = 10
_OR_EMBEDDED = "`--server embedded` serves the model without it."


def run_binary(output: str, address: IPv4Address, rest_port: int, grpc_port: int) -> int:
    """The binary opens its ports on every interface. Only its Unix socket can be kept local."""
    if not shutil.which(BINARY):
        raise UserError(f"`{BINARY}` is not on PATH. {_OR_EMBEDDED}")
    base_path = versions.base_path(output)
    command = [BINARY, f"--model_name={MODEL_NAME}", f"--model_base_path={base_path}"]
    if address.is_unspecified:
        say(f"Serving REST on port {rest_port} and gRPC on port {grpc_port}, on every interface.")
        return _run([*command, f"--port={grpc_port}", f"--rest_api_port={rest_port}"])
    if not address.is_loopback:
        raise UserError(f"`{BINARY}` cannot listen on {address} alone. Use --host {EVERYWHERE}.")
    with tempfile.TemporaryDirectory(prefix="towerline-") as folder:
        socket = Path(folder, "grpc.sock")
        say(
            f"Serving gRPC at unix:{socket}. `{BINARY}` cannot bind a port to loopback alone, so "
            f"REST is off. --host {EVERYWHERE} opens both ports to the network, and "
            "--server embedded opens both to this machine."
        )
        return _run([*command, "--port=0", f"--grpc_socket_path={socket}"])


def run_docker(
    output: str, address: IPv4Address, rest_port: int, grpc_port: int, image: str | None
) -> int:
    if reason := why_not_docker(output, image):
        raise UserError(f"{reason} {_OR_EMBEDDED}")
    folder = os.path.abspath(versions.base_path(output))
    source = f"source={folder}".replace('"', '""')  # --mount takes CSV.
    command = [
        *("docker", "run", "--rm", "--init"),
        *("--publish", f"{address}:{grpc_port}:{GRPC_PORT}"),
        *("--publish", f"{address}:{rest_port}:{REST_PORT}"),
        *("--mount", f'type=bind,"{source}",target={MOUNT},readonly'),
        *(f"--env={name}={value}" for name, value in deployment.ENVIRONMENT.items()),
        image or deployment.IMAGE,
    ]
    say(deployment.addresses(str(address), rest_port, grpc_port))
    return _run(command)


def why_not_docker(output: str, image: str | None = None) -> str | None:
    """What keeps Docker from serving this output folder, if anything does."""
    base_path, export = versions.base_path(output), Export.latest(output)
    if export is None or not os.path.isdir(base_path):
        return f"Docker cannot mount {base_path}."
    if export.search.kind == "scann-op" and not image:
        return f"`{deployment.IMAGE}` lacks ScaNN's op. Name an image that has it with --image."
    if not shutil.which("docker"):
        return "`docker` is not on PATH."
    try:
        subprocess.run(["docker", "info"], capture_output=True, check=True, timeout=DAEMON_SECONDS)
    except subprocess.SubprocessError:
        return "Docker's daemon does not answer `docker info`."
    return None


def stop_on_kill() -> None:
    """From here on, `kill` stops the server as Ctrl-C does, and lets it finish its requests.

    Not sooner: while TensorFlow loads, Python can drop the exception inside a finaliser.
    """
    if threading.current_thread() is threading.main_thread():
        signal.signal(signal.SIGTERM, signal.default_int_handler)


def _run(command: list[str]) -> int:
    """On Ctrl-C, asks the server to stop and waits. Killing `docker` would leave the container."""
    stop_on_kill()
    with subprocess.Popen(command, stderr=sys.stderr) as server:
        try:
            return server.wait()
        except KeyboardInterrupt:
            server.terminate()
            server.wait()
            return 0
