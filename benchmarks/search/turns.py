"""Times several calls in turn, so that a busy moment hits them all."""

import time
from collections.abc import Mapping, Sequence

import numpy as np

from transforms.served import Served

ROUNDS = 10
SECONDS_A_TURN = 0.2


def median_ms(
    calls: Sequence[tuple[Served, str, Mapping[str, np.ndarray]]], batch: int
) -> list[float]:
    """For each model and signature, on `batch` rows of its request, new ones each time."""
    seconds: list[list[float]] = [[] for _ in calls]
    for _ in range(ROUNDS):
        for (model, signature, request), own in zip(calls, seconds, strict=True):
            rows, deadline = len(next(iter(request.values()))), time.perf_counter() + SECONDS_A_TURN
            while time.perf_counter() < deadline:
                first = len(own) * batch % (rows - batch)
                some = {name: values[first : first + batch] for name, values in request.items()}
                start = time.perf_counter()
                model.call(signature, some)
                own.append(time.perf_counter() - start)
    return [1000 * float(np.median(own)) for own in seconds]
