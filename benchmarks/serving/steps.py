"""The parts of the benchmark that import TensorFlow, each run as a process."""

import os
import resource
import sys
from pathlib import Path

import numpy as np
import tensorflow as tf

import towerline
from benchmarks.search import contenders
from benchmarks.search.turns import median_ms
from benchmarks.search.vectors import Workload
from benchmarks.serving import model
from benchmarks.timing import median_seconds, peak_gb, resident_gb, table
from trainer.export import stage
from trainer.export.release.record import Export
from trainer.model.frozen import FrozenTowers
from transforms.dataset import Dataset
from transforms.served import Served, as_ids, padded
from transforms.storage import versions

SAMPLED_USERS = 2048
BATCH = 256


def prepare(folder: Path, items: str, users: str) -> None:
    model.prepare(folder, int(items), int(users))


def export(folder: Path) -> None:
    config = towerline.load(folder / "config.yaml")
    stage.export(config)
    record = Export.latest(config.output)
    assert record is not None
    gate = resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss * 1024 / 1e9
    held = resident_gb(os.getpid())
    table([record.search.model_dump() | {"Peak GB": peak_gb(), "With the gate's": held + gate}])


def search_alone(folder: Path) -> None:
    """Saves the same index of the same vectors without the towers."""
    vectors, queries = _vectors(folder)
    built = contenders.ours("scann", Workload(vectors, queries[:600], queries))
    contenders.save(built, vectors.shape[1], folder / "search-alone")


def request(folder: Path) -> None:
    whole, requests = Served(versions.newest(str(folder / "run"))), _requests(folder)
    queries = {"queries": whole.call("embed_query", requests)["embedding"]}
    calls = [(whole, requests), (Served(str(folder / "search-alone")), queries)]
    rows = []
    for batch in (1, 64):
        both, alone = median_ms(calls, batch)
        rows.append(
            {"Batch": batch, "Request, ms": both, "Search, ms": alone, "Ratio": both / alone}
        )
    table(rows)


def brute_force(folder: Path, our_seconds: str) -> None:
    """Its search alone, on a sample of the users: no start-up, tower, exclusions or files."""
    vectors, queries = _vectors(folder)
    search = tf.function(contenders.brute_force(Workload(vectors, queries, queries))[1])
    batches = iter(np.split(queries, SAMPLED_USERS // BATCH))
    seconds = median_seconds(lambda: search(next(batches)).numpy(), repeats=5, warmups=1)
    seconds *= len(Dataset.open(str(folder / "run")).ids("users")) / BATCH
    ratio = seconds / float(our_seconds)
    table([{"Batch": "TFRS BruteForce, scaled up", "Seconds": seconds, "Over towerline": ratio}])


def _requests(folder: Path) -> dict[str, np.ndarray]:
    dataset, users = Dataset.open(str(folder / "run")), np.arange(SAMPLED_USERS)
    history = as_ids(dataset.ids("items"), padded(*dataset.pasts(users)))
    return {"user_id": as_ids(dataset.ids("users"), users), "history": history}


def _vectors(folder: Path) -> tuple[np.ndarray, np.ndarray]:
    towers, vectors = FrozenTowers.load(towerline.load(folder / "config.yaml"))
    return vectors, towers.query(*map(tf.constant, _requests(folder).values())).numpy()


if __name__ == "__main__":
    globals()[sys.argv[1]](Path(sys.argv[2]), *sys.argv[3:])
