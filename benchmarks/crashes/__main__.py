"""SIGKILL at seeded random points of every stage, in first runs and in daily updates.

After each kill, every served version must load and answer. The next run must then finish with the
examples and the recommendations of a run that was left alone.
"""

import argparse
import random
import shutil
import tempfile
from collections.abc import Iterator, Sequence
from itertools import cycle, islice, product
from pathlib import Path

import numpy as np

import towerline
from benchmarks.crashes import checks, victim
from benchmarks.crashes.victim import Kill
from benchmarks.timing import table
from towerline.quiet import quiet
from towerline.simulate import simulate

STAGES = ("preprocess", "train", "evaluate", "similar", "export", "report")
RUNS = ("first run", "daily update")
SETTINGS = ["train.epochs=2", "model.dimensions=16", "publish.keep=1", "similar.labels=labels.csv"]


def prepare(folder: Path) -> towerline.Config:
    """A tiny log with labels, so that every stage has work."""
    world = simulate(folder, events=4000, users=150, items=200, days=8)
    pairs = [
        f"i{seed},i{item},1\n"
        for seed in range(40)
        for item in np.flatnonzero(world.topic == world.topic[seed])[-4:]
    ]
    (folder / "labels.csv").write_text("".join(["seed,item,relevant\n", *pairs]))
    return towerline.load(folder / "config.yaml", SETTINGS)


def trials(
    folder: Path, stages: Sequence[str], each: int, seed: int
) -> Iterator[dict[str, object]]:
    config, output, start = prepare(folder), folder / "run", folder / "start"
    newest = max((folder / "events").iterdir())
    held_back = newest.rename(folder / newest.name)
    kinds = list(islice(cycle(product(("changes", "seconds"), reversed(RUNS))), each))
    start.mkdir()
    for run in RUNS:
        _reset(output, start)
        costs = victim.run(config)
        assert costs is not None
        examples, versions = checks.examples(config.output), checks.served(config.output)
        finished = output.rename(folder / run)
        units = [unit for unit, kind in kinds if kind == run]
        for stage, (number, unit) in product(stages, enumerate(units)):
            _reset(output, start)
            share = random.Random(f"{seed} {run} {stage} {number}").random()
            after = share * (costs[stage][unit] - (unit == "changes"))
            killed = victim.run(config, Kill(stage, unit, after)) is None
            answered = checks.served(config.output)
            with quiet():
                towerline.run(config)
            yield {
                "Run": run,
                "Stage": stage,
                "Killed after": f"{after:.2f} of {costs[stage][unit]:.2f} {unit}",
                "Killed": killed,
                "Still serving": bool(answered) or run == "first run",
                "Same examples": checks.examples(config.output) == examples,
                "Same answers": checks.served(config.output) == versions,
                "Tidy": not checks.leftovers(config.output),
            }
        start = finished
        shutil.copy2(held_back, newest)


def _reset(output: Path, start: Path) -> None:
    shutil.rmtree(output, ignore_errors=True)
    shutil.copytree(start, output)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--quick", action="store_true", help="1 kill a stage instead of 5")
    parser.add_argument("--stages", nargs="+", choices=STAGES, default=STAGES)
    parser.add_argument("--seed", type=int, default=0)
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        rows = list(
            trials(Path(folder), arguments.stages, 1 if arguments.quick else 5, arguments.seed)
        )
    table(rows)
    failed = sum(False in row.values() for row in rows)
    print(f"{len(rows) - failed} of {len(rows)} kills did no harm.")
    raise SystemExit(bool(failed))


if __name__ == "__main__":
    main()
