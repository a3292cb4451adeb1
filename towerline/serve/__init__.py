"""Serves an output folder over TF Serving's protocol, with one of three servers."""

import shutil
from ipaddress import IPv4Address
from typing import Literal, get_args

from configs.errors import UserError
from configs.loading import ConfigLike, load
from towerline.serve import external
from trainer.export.release.deployment import GRPC_PORT, REST_PORT
from transforms.storage import versions

Server = Literal["auto", "binary", "docker", "embedded"]


def serve(
    config: ConfigLike,
    host: str = "127.0.0.1",
    rest_port: int = REST_PORT,
    grpc_port: int = GRPC_PORT,
    server: Server = "auto",
    image: str | None = None,
) -> int:
    """Serves the newest version, and each later one, until Ctrl-C. Returns an exit code.

    Args:
        config: The config, or its path.
        host: The IPv4 address to listen on. No server asks who is calling, so by default only this
            machine can reach it.
        rest_port: The port for REST.
        grpc_port: The port for gRPC.
        server: `binary` is `tensorflow_model_server`, `docker` is TF Serving's image, and
            `embedded` is this process. `auto` takes the first of them that can run here.
        image: A Docker image to use in place of `tensorflow/serving`.

    Example:
        >>> serve("shop.yaml", server="embedded")
    """
    output = load(config).output
    versions.newest(output)
    try:
        address = IPv4Address("127.0.0.1" if host == "localhost" else host)
    except ValueError:
        raise UserError(f"The host must be an IPv4 address, and is {host!r}.") from None
    if rest_port == grpc_port or not all(0 < port < 65536 for port in (rest_port, grpc_port)):
        raise UserError("REST and gRPC need two different ports, from 1 to 65535.")
    if server not in get_args(Server):
        raise UserError(f"The server must be one of {get_args(Server)}, and is {server!r}.")
    if image and server not in ("auto", "docker"):
        raise UserError(f"An image is for Docker, and the server chosen is {server!r}.")

    if server == "auto":
        server = "docker" if image else _first_that_can_run(output)
    if server == "binary":
        return external.run_binary(output, address, rest_port, grpc_port)
    if server == "docker":
        return external.run_docker(output, address, rest_port, grpc_port, image)
    from towerline.serve import embedded  # Only now, as TensorFlow takes seconds to import.

    return embedded.run(output, str(address), rest_port, grpc_port)


def _first_that_can_run(output: str) -> Server:
    if shutil.which(external.BINARY):
        return "binary"
    return "embedded" if external.why_not_docker(output) else "docker"
