"""Top 100 of 1M items through a Session. The ScaNN op and layer need `make scann-op`."""

import argparse
import tempfile
from itertools import product
from pathlib import Path

import numpy as np

import transforms  # noqa: F401  Prepares the environment for TensorFlow.
from benchmarks.search import contenders
from benchmarks.search.grid import grid
from benchmarks.search.turns import median_ms
from benchmarks.search.vectors import DIMENSIONS, SHAPES, Workload, workload
from benchmarks.timing import peak_gb, table
from transforms.served import Served

JUDGED = 512


def compare(shape: str, load: Workload, work: Path) -> None:
    models = {}
    for name, build in contenders.contenders(shape).items():
        folder = work / f"{shape}-{len(load.items)}" / name
        if not folder.exists():
            contenders.save(build(load), DIMENSIONS, folder)
        models[name] = Served(str(folder))
    found = {name: search(model, load.queries[:JUDGED]) for name, model in models.items()}
    truth = found["TFRS BruteForce"]
    rows = [
        {
            "Index": name,
            "Recall": float(np.mean(list(map(np.isin, items, truth)))),
        }
        for name, items in found.items()
    ]
    for batch in (1, 64):
        request = {"queries": load.queries}
        times = median_ms([(model, "serving_default", request) for model in models.values()], batch)
        for row, ms in zip(rows, times, strict=True):
            row |= {f"Batch of {batch}, ms": ms, f"Over scann, {batch}": ms / times[1]}
    table(rows)


def search(model: Served, queries: np.ndarray) -> np.ndarray:
    batches = np.array_split(queries, -(-len(queries) // 64))
    return np.concatenate([model.call("serving_default", {"queries": b})["items"] for b in batches])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--quick", action="store_true", help="100,000 items")
    parser.add_argument("--shape", choices=SHAPES, action="append")
    parser.add_argument("--work", type=Path, help="keeps the built models, and uses them again")
    parser.add_argument("--items", type=int, nargs="+", default=[1_000_000])
    parser.add_argument("--grid", action="store_true", help="tunes TFRS's ScaNN layer instead")
    options = parser.parse_args()
    sizes = [100_000] if options.quick else options.items
    with tempfile.TemporaryDirectory() as temporary:
        for shape, items in product(options.shape or SHAPES, sizes):
            print(f"{items:,} {shape} vectors")
            if options.grid:
                grid(workload(shape, items))
            else:
                compare(shape, workload(shape, items), options.work or Path(temporary))
    print(f"Peak memory: {peak_gb():.1f} GB")


if __name__ == "__main__":
    main()
