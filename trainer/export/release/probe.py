"""A fresh process that loads saved models and calls them. It has none of the exporter's state."""

import os
import pickle
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from typing import IO, Any

import numpy as np

from configs.errors import PublishRefused
from trainer.export import warmup
from transforms.runtime.environment import collect_garbage_rarely
from transforms.served import Request, Served

TIMED = 30


class Probe:
    """Runs functions of this module in the other process."""

    def __init__(self, process: subprocess.Popen, log: IO[bytes]) -> None:
        self._process, self._log = process, log

    def __call__(
        self, function: Callable[..., Any], folder: str, *arguments: object, optimised: bool = True
    ) -> Any:
        assert self._process.stdin and self._process.stdout
        try:
            pickle.dump((function.__name__, (folder, optimised), arguments), self._process.stdin)
            self._process.stdin.flush()
            failure, result = pickle.load(self._process.stdout)
        except (EOFError, BrokenPipeError):
            status = self._process.wait()
            self._log.seek(0)
            last = self._log.read().decode(errors="replace").strip().rpartition("\n")[2]
            failure = f"it ended with status {status}, perhaps for lack of memory. {last}"
        if failure:
            raise ProbeFailed(f"a fresh process could not run the saved model: {failure}")
        return result


class ProbeFailed(PublishRefused):
    pass


@contextmanager
def started() -> Iterator[Probe]:
    """Start it early: it imports TensorFlow while the model is being built."""
    command = [sys.executable, "-P", "-m", "trainer.export.release.probe"]
    environment = os.environ | {"PYTHONPATH": os.pathsep.join(map(os.path.abspath, sys.path))}
    pipe = subprocess.PIPE
    with tempfile.TemporaryFile() as log:
        process = subprocess.Popen(command, stdin=pipe, stdout=pipe, stderr=log, env=environment)
        try:
            yield Probe(process, log)
        finally:
            process.kill()
            with suppress(BrokenPipeError):
                process.communicate()


def warm_up(model: Served, folder: str) -> None:
    for signature, request in warmup.read(folder):
        model.call(signature, request)


def answers(model: Served, signature: str, requests: Sequence[Request]) -> dict[str, np.ndarray]:
    replies = [model.call(signature, request) for request in requests]
    return {name: np.concatenate([reply[name] for reply in replies]) for name in replies[0]}


def request_ms(model: Served, request: Request) -> float:
    """The median over the request's rows, sent one at a time without their padding."""
    rows = [
        {name: [_unpadded(values[row])] for name, values in request.items()}
        for row in range(min(TIMED, len(request["user_id"])))
    ]
    return median_ms(lambda row: model.call("serving_default", row), rows)


def _unpadded(value: np.ndarray | bytes) -> list[bytes] | bytes:
    return value if isinstance(value, bytes) else list(filter(None, value))


def median_ms(function: Callable[[Any], object], arguments: Sequence[Any] | np.ndarray) -> float:
    function(arguments[0])
    seconds = []
    for argument in arguments:
        start = time.perf_counter()
        function(argument)
        seconds.append(time.perf_counter() - start)
    return 1000 * statistics.median(seconds)


def _answer_until_closed() -> None:
    replies = os.fdopen(os.dup(1), "wb")
    os.dup2(2, 1)  # Whatever a library prints must stay out of the replies.
    model, loaded = None, None
    requests = os.fdopen(0, "rb")
    reply: tuple[str | None, object]
    while requests.peek(1):
        name, source, arguments = pickle.load(requests)
        try:
            if loaded != source:
                model = loaded = None  # First, so that two models are never in memory.
                model, loaded = Served(*source), source
            reply = None, globals()[name](model, *arguments)
        except Exception as error:
            reply = f"{type(error).__name__}: {error}", None
        pickle.dump(reply, replies)
        replies.flush()


if __name__ == "__main__":
    collect_garbage_rarely()
    _answer_until_closed()
