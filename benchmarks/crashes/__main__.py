"""SIGKILL at seeded random points of every stage, in first runs and in daily updates.

After each kill, every served version must load and answer. The next run must then finish with the
examples and the recommendations of a run that was left alone.
"""

import argparse
import io
import json
import random
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import redirect_stderr
from itertools import product
from pathlib import Path

import numpy as np

import towerline
from benchmarks.crashes import checks, victim
from benchmarks.crashes.victim import Kill, Unit
from benchmarks.timing import table
from towerline.simulate import simulate

STAGES = ("preprocess", "train", "evaluate", "similar", "export", "report")
FIRST, UPDATE = "first run", "daily update"
KINDS: list[tuple[str, Unit]] = [
    (UPDATE, "changes"),
    (FIRST, "changes"),
    (UPDATE, "seconds"),
    (FIRST, "seconds"),
    (UPDATE, "changes"),
]
SETTINGS = ["train.epochs=2", "model.dimensions=16", "publish.keep=1", "similar.labels=labels.csv"]
NEW_DAY = "2024-01-08.csv"


def prepare(folder: Path) -> None:
    """A tiny log with labels, so that every stage has work, and both runs left alone."""
    world = simulate(folder, events=4000, users=150, items=200, days=8)
    pairs = [
        f"i{seed},i{item},1\n"
        for seed in range(40)
        for item in np.flatnonzero(world.topic == world.topic[seed])[-4:]
    ]
    (folder / "labels.csv").write_text("".join(["seed,item,relevant\n", *pairs]))
    shutil.copy2(folder / "events" / NEW_DAY, folder)
    costs = {}
    for run in (FIRST, UPDATE):
        costs[run] = victim.run(before(folder, run))
        (folder / "run").rename(folder / run)
    (folder / "costs.json").write_text(json.dumps(costs))


def before(folder: Path, run: str) -> towerline.Config:
    """Puts the log and the output as they are when such a run starts."""
    shutil.rmtree(folder / "run", ignore_errors=True)
    (folder / "events" / NEW_DAY).unlink(missing_ok=True)
    if run == UPDATE:
        shutil.copytree(folder / FIRST, folder / "run")
        shutil.copy2(folder / NEW_DAY, folder / "events")
    return towerline.load(folder / "config.yaml", SETTINGS)


def trial(folder: Path, run: str, kill: Kill) -> dict[str, bool]:
    config, undisturbed = before(folder, run), str(folder / run)
    killed = victim.run(config, kill) is None
    still_serving = bool(checks.served(config.output)) or run == FIRST
    with redirect_stderr(io.StringIO()):
        towerline.run(config)
    return {
        "Killed": killed,
        "Still serving": still_serving,
        "Same examples": checks.examples(config.output) == checks.examples(undisturbed),
        "Same answers": checks.served(config.output) == checks.served(undisturbed),
        "Tidy": not checks.leftovers(config.output),
    }


def trials(folder: Path, stages: list[str], each: int, seed: int) -> Iterator[dict[str, object]]:
    if not (folder / "costs.json").exists():
        prepare(folder)
    costs = json.loads((folder / "costs.json").read_text())
    for stage, (number, (run, unit)) in product(stages, enumerate(KINDS[:each])):
        whole = costs[run][stage][unit]
        after = random.Random(f"{seed} {stage} {number}").random() * whole
        after = int(after) if unit == "changes" else after
        row = {"Run": run, "Stage": stage, "After": f"{after:.3g} of {whole:.3g} {unit}"}
        yield row | trial(folder, run, Kill(stage, unit, after))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--quick", action="store_true", help="1 kill a stage instead of 5")
    parser.add_argument("--stages", nargs="*", choices=STAGES, default=STAGES)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--work", type=Path, help="keeps the undisturbed runs, and uses them again")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        folder, each = Path(options.work or scratch).absolute(), 1 if options.quick else len(KINDS)
        rows = list(trials(folder, options.stages, each, options.seed))
    table(rows)
    failed = sum(False in row.values() for row in rows)
    print(f"{len(rows) - failed} of {len(rows)} kills did no harm.")
    raise SystemExit(bool(failed))


if __name__ == "__main__":
    main()
