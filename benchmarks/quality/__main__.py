"""Runs `towerline run` on each split and scores its export, beside the anchors and ALS."""

import argparse
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from statistics import geometric_mean

from benchmarks.quality.als import als
from benchmarks.quality.anchors import PUBLISHED, anchors
from benchmarks.quality.scoring import Figures, figures, served_ranks
from benchmarks.quality.splits import SPLITS, Split
from benchmarks.timing import table

CHECKOUT = Path(__file__).parents[2]
OURS, PEER, ALS = "towerline", "Peer", "ALS"
QUICK_SPLITS = ["movietweetings", "online-retail-repeats", "globo"]
Results = dict[str, Figures]
"""One split's figures, by method."""


def trained(split: Split, checkout: Path, folder: Path, overrides: list[str]) -> Figures:
    """A first run of the code in `checkout`, timed from the command's start to its end."""
    config = split.write(folder)
    command = [sys.executable, "-m", "towerline", "run", config, *(f"--set={s}" for s in overrides)]
    environment = os.environ | {"PYTHONPATH": str(checkout.resolve())}
    start = time.perf_counter()
    subprocess.run(command, check=True, cwd=folder, env=environment, stdout=sys.stderr)
    seconds = time.perf_counter() - start
    return figures(served_ranks(folder / "run" / "serving", split.counted())) | {"Seconds": seconds}


def measure(name: str, options: argparse.Namespace, folder: Path) -> Results:
    split = SPLITS[name](options.data, options.validation)
    results = {OURS: trained(split, CHECKOUT, folder / name, options.set)}
    if options.peer:
        results[PEER] = trained(split, options.peer, folder / f"{name}-peer", [])
    if "als" not in options.skip:
        results[ALS] = als(split, tuned=not options.quick)
    if name in PUBLISHED:
        results |= {} if options.validation else PUBLISHED[name]
    elif "anchors" not in options.skip and not options.quick:
        results |= anchors(split)
    return results


def ratios(results: Results) -> dict[str, float]:
    """Above 1, towerline is the better."""
    ours, found = results[OURS], {}
    others = [own for method, own in results.items() if method not in (OURS, PEER, ALS)]
    for figure in ("Recall@10", "Recall@100", "NDCG@10"):
        if anchored := [own[figure] for own in others if figure in own]:
            found[f"{figure} over the best anchor's"] = ours[figure] / max(anchored)
    for method in (PEER, ALS):
        if method in results:
            found[f"Recall@10 over {method}'s"] = ours["Recall@10"] / results[method]["Recall@10"]
    if PEER in results:
        found["Peer's time over ours"] = results[PEER]["Seconds"] / ours["Seconds"]
    return found


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.quality", description=__doc__)
    add = parser.add_argument
    add("--data", type=Path, default=Path("data"), help="the folder of public data sets")
    add("--splits", nargs="+", choices=SPLITS, help="by default all nine")
    add(
        "--skip", nargs="+", choices=["anchors", "als"], default=[], help="the anchors take minutes"
    )
    add("--quick", action="store_true", help="three splits, no tuned anchors, and one ALS setting")
    add("--validation", action="store_true", help="earlier cut-offs, to develop on")
    add("--peer", type=Path, help="another checkout of towerline, to run and time in turn")
    add("--set", action="append", default=[], metavar="KEY=VALUE", help="for this checkout alone")
    add("--work", type=Path, help="a new folder in which to keep the runs")
    options = parser.parse_args()
    if options.peer and not (options.peer / "towerline" / "__main__.py").exists():
        parser.error(f"{options.peer} is not a checkout of towerline")

    by_split = {}
    for name in options.splits or (QUICK_SPLITS if options.quick else SPLITS):
        with tempfile.TemporaryDirectory() as temporary:
            results = measure(name, options, (options.work or Path(temporary)).resolve())
        table([{"Split": name, "Method": method} | own for method, own in results.items()])
        print(flush=True)
        by_split[name] = ratios(results)
    columns = dict.fromkeys(column for own in by_split.values() for column in own)
    means = {c: geometric_mean(own[c] for own in by_split.values() if c in own) for c in columns}
    table([{"Split": name} | own for name, own in (by_split | {"Geometric mean": means}).items()])


if __name__ == "__main__":
    main()
