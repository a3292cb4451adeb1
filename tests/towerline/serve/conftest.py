import json
from contextlib import ExitStack
from functools import partial
from http.client import HTTPConnection

import grpc
import pytest

from towerline.serve.embedded import listening
from transforms.served import Served
from transforms.storage import versions


@pytest.fixture(scope="session")
def ports(finished_run):
    """Of an embedded server on loopback, which serves the shared run.

    Optimising each signature's graph is most of a start. The command's own test does that.
    """
    with ExitStack() as stack:
        with pytest.MonkeyPatch.context() as patch:
            patch.setattr("towerline.serve.version.Served", partial(Served, optimised=False))
            ports = stack.enter_context(listening(finished_run.output, "127.0.0.1"))
        yield ports


@pytest.fixture(scope="session")
def bare(finished_run):
    """The same model with no server in front of it."""
    return Served(versions.newest(finished_run.output), optimised=False)


@pytest.fixture(scope="session")
def ask():
    """One REST call: a POST if it has a body, else a GET. Returns the status and the JSON."""

    def ask(port, body=None, path=None, headers=()):
        path = path or "/v1/models/towerline" + (":predict" if body is not None else "")
        connection = HTTPConnection("127.0.0.1", port, timeout=60)
        sent = json.dumps(body) if isinstance(body, dict) else body
        connection.request("GET" if body is None else "POST", path, sent, dict(headers))
        with connection.getresponse() as response:
            answer = response.status, json.load(response)
        connection.close()
        return answer

    return ask


@pytest.fixture
def channel(ports):
    with grpc.insecure_channel(f"127.0.0.1:{ports.grpc}", [("grpc.enable_http_proxy", 0)]) as made:
        yield made
