"""The embedded server beside the bare Session, and ten swaps of the version under load.

The server is `towerline serve` in a process of its own. This process sends the load, to 127.0.0.1.
"""

import argparse
import asyncio
import json
import shutil
import socket
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from itertools import cycle, islice
from pathlib import Path
from threading import Event

import grpc
import numpy as np

import towerline
from benchmarks.timing import resident_gb, table
from towerline.simulate import simulate
from transforms.storage import versions

HOST, PATH = "127.0.0.1", "/v1/models/towerline"
HISTORY, CALLERS, TURNS = 20, 4, 5
SWAP_SECONDS, MOST_REQUESTS = 120, 2_000_000
Latencies = list[float]


def in_turn(call: Callable[[object], object], requests: list, count: int) -> Latencies:
    latencies = []
    for request in islice(cycle(requests), count):
        start = time.perf_counter()
        call(request)
        latencies.append(time.perf_counter() - start)
    return latencies


def in_threads(call: Callable, requests: list, count: int, callers: int) -> Latencies:
    with ThreadPoolExecutor(callers) as pool:
        parts = [pool.submit(in_turn, call, requests, count // callers) for _ in range(callers)]
    return [latency for part in parts for latency in part.result()]


def over_rest(
    port: int, messages: list[bytes], count: int, callers: int, stop: Event | None = None
) -> Latencies:
    """Each caller keeps one connection. Any answer but 200 raises.

    Plain streams, as a full HTTP client would take more of the machine than the server does.
    """
    latencies = []

    async def caller() -> None:
        reader, writer = await asyncio.open_connection(HOST, port)
        for message in islice(cycle(messages), count // callers):
            start = time.perf_counter()
            writer.write(message)
            head = await reader.readuntil(b"\r\n\r\n")
            body = await reader.readexactly(int(head.split(b"Content-Length: ")[1].split()[0]))
            latencies.append(time.perf_counter() - start)
            if not head.startswith(b"HTTP/1.1 200"):
                raise RuntimeError(f"A request failed: {head!r} {body!r}")
            if stop and stop.is_set():
                break
        writer.close()

    async def together() -> None:
        await asyncio.gather(*(caller() for _ in range(callers)))

    asyncio.run(together())
    return latencies


def as_http(request: dict) -> bytes:
    body = json.dumps({"instances": [{name: rows[0] for name, rows in request.items()}]})
    head = f"POST {PATH}:predict HTTP/1.1\r\nHost: {HOST}\r\nContent-Length: {len(body)}"
    return f"{head}\r\n\r\n{body}".encode()


@contextmanager
def serving(config: Path) -> Iterator[tuple[subprocess.Popen, int, int]]:
    with socket.create_server((HOST, 0)) as first, socket.create_server((HOST, 0)) as second:
        rest, rpc = first.getsockname()[1], second.getsockname()[1]
    words = [sys.executable, "-m", "towerline", "serve", config, "--server=embedded"]
    words += [f"--rest-port={rest}", f"--grpc-port={rpc}"]
    with subprocess.Popen(words, stderr=subprocess.PIPE, text=True) as server:
        try:
            next(line for line in server.stderr if line.startswith("Serving"))
            yield server, rest, rpc
        finally:
            server.terminate()


def rates(output: str, rest: int, rpc: int, requests: list[dict], count: int) -> None:
    """The contenders take turns, so that a busy moment falls on all of them."""
    import tensorflow as tf
    from tensorflow_serving.apis.predict_pb2 import PredictRequest
    from tensorflow_serving.apis.prediction_service_pb2_grpc import PredictionServiceStub

    from transforms.served import Served

    model = Served(versions.newest(output))
    arrays = [{n: np.array(rows, object) for n, rows in each.items()} for each in requests]
    messages = list(map(as_http, requests))
    tensors = ({n: tf.make_tensor_proto(rows) for n, rows in each.items()} for each in requests)
    protos = [PredictRequest(model_spec={"name": "towerline"}, inputs=each) for each in tensors]
    stub = PredictionServiceStub(
        grpc.insecure_channel(f"{HOST}:{rpc}", [("grpc.enable_http_proxy", 0)])
    )
    contenders = {
        "Session": lambda *load: in_threads(
            lambda r: model.call("serving_default", r), arrays, *load
        ),
        "REST": lambda *load: over_rest(rest, messages, *load),
        "gRPC": lambda *load: in_threads(stub.Predict, protos, *load),
    }
    rows = []
    for callers in (1, CALLERS):
        seconds, latencies = dict.fromkeys(contenders, 0.0), {name: [] for name in contenders}
        for run in contenders.values():
            run(20, callers)
        for _ in range(TURNS):
            for name, run in contenders.items():
                start = time.perf_counter()
                latencies[name] += run(count // TURNS, callers)
                seconds[name] += time.perf_counter() - start
        for name in contenders:
            row = {"Through": name, "Callers": callers}
            row["Requests a second"] = len(latencies[name]) / seconds[name]
            row["Of the Session's"] = seconds["Session"] / seconds[name]
            rows.append(row | percentiles(latencies[name]))
    table(rows)


def swaps(
    output: str, server: subprocess.Popen, port: int, requests: list[dict], count: int
) -> None:
    """Each swap publishes the model again and deletes the old version, as a rollback does."""
    stop, memory = Event(), [resident_gb(server.pid)]
    with ThreadPoolExecutor() as pool:
        load = pool.submit(over_rest, port, list(map(as_http, requests)), MOST_REQUESTS, 2, stop)
        try:
            for _ in range(count):
                old = versions.published(output)[-1]
                staged = shutil.copytree(versions.newest(output), Path(output, "staged"))
                versions.publish(staged, output, old + 1)
                versions.withdraw(output, old)
                line = pool.submit(server.stderr.readline).result(SWAP_SECONDS)
                assert line == f"Loaded version {old + 1}.\n" and not load.done(), line
                time.sleep(1)
                memory.append(resident_gb(server.pid))
        finally:
            stop.set()
            latencies = load.result()
            server.terminate()
    table([{"Swaps": count, "Requests, none failed": len(latencies)} | percentiles(latencies)])
    print("MB held before the swaps and after each:", *(round(1000 * gb) for gb in memory))


def percentiles(latencies: Latencies) -> dict[str, float]:
    return {f"p{p} ms": 1000 * float(np.percentile(latencies, p)) for p in (50, 99)}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--quick", action="store_true", help="2,000 items and three swaps")
    parser.add_argument("--swaps", type=int)
    parser.add_argument("--work", type=Path, help="keeps the model, and uses it again")
    options = parser.parse_args()
    items, events, count = (2000, 20_000, 1000) if options.quick else (50_000, 200_000, 5000)
    rng = np.random.default_rng(0)
    requests = [
        {"user_id": [f"u{user}"], "history": [[f"i{n}" for n in rng.integers(items, size=HISTORY)]]}
        for user in range(500)
    ]
    with tempfile.TemporaryDirectory() as temporary:
        config = (options.work or Path(temporary)) / str(items) / "config.yaml"
        if not config.exists():
            simulate(config.parent, events=events, users=events // 20, items=items, days=14, seed=0)
            command = [sys.executable, "-m", "towerline", "run", config, "--set=train.epochs=1"]
            subprocess.run(command, check=True, capture_output=True)
        output = towerline.load(config).output
        with serving(config) as (server, rest, rpc):
            rates(output, rest, rpc, requests, count)
            swaps(output, server, rest, requests, options.swaps or (3 if options.quick else 10))


if __name__ == "__main__":
    main()
