"""Serves the SavedModel from this process, with aiohttp for REST and grpcio for gRPC."""

import asyncio
import gc
import logging
import os
import threading
from collections.abc import Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import ExitStack, contextmanager, suppress
from ipaddress import ip_address
from typing import NamedTuple

from aiohttp import web
from aiohttp.http import HttpProcessingError
from google.protobuf.message import DecodeError

from configs.errors import UserError
from towerline.serve import rest, rpc
from towerline.serve.external import stop_on_kill
from towerline.serve.manager import Manager
from trainer.export.release import deployment
from transforms.runtime.progress import say

POLL_SECONDS = 1.0
GRACE_SECONDS = 5.0
"""How long the requests in hand may take to finish once the server is told to stop."""
_CLIENT_FAULTS = (ConnectionError, HttpProcessingError, web.RequestPayloadError, DecodeError)


class Ports(NamedTuple):
    rest: int
    grpc: int


def run(output: str, host: str, rest_port: int, grpc_port: int) -> int:
    """Serves until Ctrl-C."""
    gc.freeze()  # Else every swap would stall requests while TensorFlow's own objects are walked.
    with suppress(KeyboardInterrupt), listening(output, host, rest_port, grpc_port) as ports:
        stop_on_kill()
        say(deployment.addresses(host, *ports))
        threading.Event().wait()
    return 0


@contextmanager
def listening(output: str, host: str, rest_port: int = 0, grpc_port: int = 0) -> Iterator[Ports]:
    """Serves from other threads while the block runs. A port of 0 is any free one."""
    manager = Manager(output)
    with ExitStack() as stack:
        workers = stack.enter_context(ThreadPoolExecutor(max(2, os.cpu_count() or 1)))
        app = rest.application(manager, workers, ip_address(host).is_loopback)
        rest_port = stack.enter_context(_rest(app, host, rest_port))

        server = rpc.server(manager, workers)
        try:
            grpc_port = server.add_insecure_port(f"{host}:{grpc_port}")
        except RuntimeError:
            raise _unusable(host, grpc_port, "--grpc-port") from None
        server.start()
        stack.callback(lambda: server.stop(GRACE_SECONDS).wait())

        stopped = threading.Event()
        poller = threading.Thread(target=_poll, args=(manager, stopped), daemon=True)
        poller.start()
        stack.callback(poller.join)
        stack.callback(stopped.set)
        yield Ports(rest_port, grpc_port)


@contextmanager
def _rest(app: web.Application, host: str, port: int) -> Iterator[int]:
    started: Future[int] = Future()
    stopped: Future[None] = Future()

    async def serve() -> None:
        runner = web.AppRunner(app, access_log=None, shutdown_timeout=GRACE_SECONDS)
        await runner.setup()
        try:
            await web.TCPSite(runner, host, port).start()
        except OSError:
            started.set_exception(_unusable(host, port, "--rest-port"))
        else:
            started.set_result(runner.addresses[0][1])
            await asyncio.wrap_future(stopped)
        await runner.cleanup()

    with ThreadPoolExecutor(1) as thread:
        thread.submit(asyncio.run, serve())
        try:
            yield started.result()
        finally:
            stopped.set_result(None)


def _poll(manager: Manager, stopped: threading.Event) -> None:
    while not stopped.wait(POLL_SECONDS):
        manager.refresh()


def _unusable(host: str, port: int, flag: str) -> UserError:
    return UserError(
        f"Cannot listen on {host}:{port}. The port is taken, or the address is not this "
        f"machine's. Choose another with {flag} or --host."
    )


def _is_our_fault(record: logging.LogRecord) -> bool:
    return not (record.exc_info and isinstance(record.exc_info[1], _CLIENT_FAULTS))


# Both libraries log a traceback for a client that hangs up, or that sends what they cannot parse.
logging.getLogger("aiohttp.server").addFilter(_is_our_fault)
logging.getLogger("grpc._common").addFilter(_is_our_fault)
