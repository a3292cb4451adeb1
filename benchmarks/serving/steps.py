"""The parts of the benchmark that import TensorFlow, each run as a process."""

import sys
import tempfile
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import tensorflow as tf

import towerline
from benchmarks.search import contenders
from benchmarks.search.turns import median_ms
from benchmarks.search.vectors import Workload
from benchmarks.serving import model
from benchmarks.timing import median_seconds, table
from trainer.export import stage
from trainer.export.model.users import StoredPasts
from trainer.export.requests import as_ids, padded
from trainer.model.frozen import FrozenTowers, load_model
from trainer.ops.top import exact_top
from trainer.ranking.context import OWN_EVENTS
from trainer.records.export import Export
from transforms.dataset import Dataset
from transforms.served import Served
from transforms.storage import versions

SAMPLED_USERS = 2048
BATCH = 256
K = 100
FILTERS = {"none": "", "50%": "price<500", "5%": "price<50", "0.1%": "price<1"}


def prepare(folder: Path, items: str, users: str) -> None:
    model.prepare(folder, int(items), int(users))


def export(folder: Path) -> None:
    config = towerline.load(folder / "config.yaml")
    stage.export(config)
    record = Export.latest(config.output)
    assert record is not None
    table([record.search.model_dump()])


def request(folder: Path, peer: str = "") -> None:
    """`peer` is the same benchmark's folder, as another checkout exported it."""
    ours, requests = _served(folder), _requests(folder)
    by_id = {"user_id": requests["user_id"], "k": np.full(SAMPLED_USERS, K, np.int32)}
    calls = {"serving_default": (ours, "serving_default", requests)}
    calls["recommend_user"] = (ours, "recommend_user", by_id)
    if peer:
        calls["the peer's serving_default"] = (_served(Path(peer)), "serving_default", requests)
    rows: list[dict] = [{"Request": name} for name in calls]
    for batch in (1, 64):
        times = median_ms(list(calls.values()), batch)
        for row, ms in zip(rows, times, strict=True):
            row[f"Batch of {batch}, ms"] = ms
            row |= {f"Over the peer, {batch}": ms / times[-1]} if peer else {}
    table(rows)


def filters(folder: Path) -> None:
    """Recall is of the exact best that pass, by the inner product, which the untrained second
    stage leaves in order."""
    served, requests = _served(folder), _requests(folder)
    requests["k"] = np.full(SAMPLED_USERS, K, np.int32)
    filtered = [
        requests | {"require": np.full((SAMPLED_USERS, 1), c, object)} for c in FILTERS.values()
    ]
    times = median_ms([(served, "recommend_filtered", request) for request in filtered], 1)

    (vectors, queries), dataset = _vectors(folder), Dataset.open(str(folder / "run"))
    ids = dataset.ids("items").cast("large_binary").to_numpy(zero_copy_only=False)
    price = dataset.catalogue().attributes["price"].to_numpy()
    rows = []
    for (name, condition), request, ms in zip(FILTERS.items(), filtered, times, strict=True):
        passing = np.flatnonzero(price < float(condition.partition("<")[2] or "inf"))
        some = {key: values[:BATCH] for key, values in request.items()}
        found = served.call("recommend_filtered", some)["item_ids"]
        best, _ = exact_top(vectors[passing], queries[:BATCH], K + some["history"].shape[1])
        truths = (
            [i for i in ids[passing[top]] if i not in seen][:K]
            for top, seen in zip(best, map(set, some["history"]), strict=True)
        )
        recall = np.mean(
            [np.isin(truth, row).mean() for truth, row in zip(truths, found, strict=True)]
        )
        rows.append(
            {"Passing": name, "Request, ms": ms, "Recall": recall, "Filled": (found != b"").mean()}
        )
    table(rows)


def pasts(_: Path, items: str, users: str) -> None:
    """The bytes that `recommend_user` adds to a version, for pasts of log-normal lengths."""
    rng, rows = np.random.default_rng(0), []
    for mean in (20, 100):
        lengths = np.ceil(rng.lognormal(np.log(mean) - 1.125, 1.5, int(users))).astype(np.int64)
        events = rng.integers(int(items), size=lengths.sum(), dtype=np.int32)
        log = SimpleNamespace(splits=np.append(0, np.cumsum(lengths)), items=events, types=None)
        with tempfile.TemporaryDirectory() as saved:
            stored = StoredPasts(log, OWN_EVENTS)  # type: ignore[arg-type]
            tf.train.Checkpoint(stored).write(f"{saved}/pasts")
            size = sum(file.stat().st_size for file in Path(saved).iterdir())
        rows.append({"Users": int(users), "Events": len(events), "Stored pasts, MB": size / 1e6})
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


def _served(folder: Path) -> Served:
    return Served(versions.newest(str(folder / "run")))


def _requests(folder: Path) -> dict[str, np.ndarray]:
    dataset, users = Dataset.open(str(folder / "run")), np.arange(SAMPLED_USERS)
    history = as_ids(dataset.ids("items"), padded(*dataset.pasts(users)))
    return {"user_id": as_ids(dataset.ids("users"), users), "history": history}


def _vectors(folder: Path) -> tuple[np.ndarray, np.ndarray]:
    config = towerline.load(folder / "config.yaml")
    trained, dataset = load_model(config), Dataset.open(config.output)
    towers = FrozenTowers(trained, dataset.ids("items"), dataset.ids("users"))
    query = towers.read(*map(tf.constant, _requests(folder).values()))
    return trained.item_vectors(), query.vector.numpy()


if __name__ == "__main__":
    globals()[sys.argv[1]](Path(sys.argv[2]), *sys.argv[3:])
