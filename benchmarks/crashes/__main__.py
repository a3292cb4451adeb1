"""SIGKILL at seeded random points of every stage, in first runs and in daily updates.

Every run is the command line in a process of its own. After each kill, every served version must
load and answer. The next run must then finish with the examples and the recommendations of a run
that was left alone, and leave nothing behind in the output folder or the temporary one.
"""

import argparse
import json
import os
import random
import shutil
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from functools import cache, partial
from itertools import product
from pathlib import Path

import numpy as np

from benchmarks.crashes import checks, victim
from benchmarks.crashes.victim import Ending, Kill, Unit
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
KILLS = dict(enumerate(product(STAGES, range(len(KINDS))), 1))
"""By number: the stage, and which of `KINDS`."""
BEFORE, NEW_DAY = "the day before", "2024-01-08.csv"


def prepare(folder: Path, pool: ThreadPoolExecutor) -> None:
    """A tiny log with labels, so that every stage has work, and both runs left alone."""
    world = simulate(folder, events=4000, users=150, items=200, days=8)
    pairs = [
        f"i{seed},i{item},1\n"
        for seed in range(40)
        for item in np.flatnonzero(world.topic == world.topic[seed])[-4:]
    ]
    (folder / "labels.csv").write_text("".join(["seed,item,relevant\n", *pairs]))
    waiting = (folder / "events" / NEW_DAY).rename(folder / NEW_DAY)
    left_alone(folder, BEFORE)
    waiting.rename(folder / "events" / NEW_DAY)
    shutil.copytree(folder / BEFORE, folder / UPDATE)
    costs = pool.map(lambda run: left_alone(folder, run).costs, (FIRST, UPDATE))
    (folder / "costs.json").write_text(json.dumps(dict(zip((FIRST, UPDATE), costs, strict=True))))


def command(folder: Path, name: str, kill: Kill | None = None) -> Ending:
    """Runs share the log, and each name has its own output folder and temporary folder."""
    arguments = [str(folder / "config.yaml"), *(f"--set={setting}" for setting in SETTINGS)]
    return victim.run(arguments, folder / name, folder / "temporary" / name, kill)


def left_alone(folder: Path, name: str) -> Ending:
    ending = command(folder, name)
    if ending.code:
        raise SystemExit(f"A run that was left alone exited {ending.code}:\n{ending.printed}")
    return ending


@cache
def expected(output: Path) -> tuple[object, object]:
    return checks.examples(str(output)), checks.served(str(output))


def trial(folder: Path, run: str, kill: Kill, name: str) -> dict[str, object]:
    output, temporary = str(folder / name), folder / "temporary" / name
    for kept in (output, temporary):
        shutil.rmtree(kept, ignore_errors=True)
    if run == UPDATE:
        shutil.copytree(folder / BEFORE, output)
    killed = command(folder, name, kill)
    still_serving = bool(checks.served(output)) or run == FIRST
    after = command(folder, name)
    if after.code:
        print(after.printed, file=sys.stderr)
    examples, answers = expected(folder / run)
    return {
        "Forked": "yes" if killed.has_forked else "no",
        "Killed": killed.was_killed,
        "Still serving": still_serving,
        "Next run ends": after.code == 0,
        "Same examples": checks.examples(output) == examples,
        "Same answers": checks.served(output) == answers,
        "Tidy": not checks.leftovers(output),
        "Temporary folder empty": not any(temporary.iterdir()),
    }


def seeded_trial(folder: Path, seed: int, number: int) -> dict[str, object]:
    stage, kind = KILLS[number]
    run, unit = KINDS[kind]
    whole = json.loads((folder / "costs.json").read_text())[run][stage][unit]
    after = random.Random(f"{seed} {stage} {kind}").random() * whole
    after = int(after) if unit == "changes" else after
    row = {"#": number, "Run": run, "Stage": stage, "After": f"{after:.3g} of {whole:.3g} {unit}"}
    return row | trial(folder, run, Kill(stage, unit, after), f"kill-{number}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--quick", action="store_true", help="1 kill a stage instead of 5")
    parser.add_argument("--stages", nargs="*", choices=STAGES, default=STAGES)
    parser.add_argument("--only", nargs="*", type=int, default=KILLS, help="kills, from 1 to 30")
    parser.add_argument("--jobs", type=int, default=os.cpu_count(), help="runs at a time")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--work", type=Path, help="keeps the runs, and reuses the undisturbed ones")
    options = parser.parse_args()
    numbers = [
        number
        for number, (stage, kind) in KILLS.items()
        if number in options.only and stage in options.stages and not (options.quick and kind)
    ]
    with tempfile.TemporaryDirectory() as scratch, ThreadPoolExecutor(options.jobs) as pool:
        folder = Path(options.work or scratch).absolute()
        if not (folder / "costs.json").exists():
            prepare(folder, pool)
        rows = list(pool.map(partial(seeded_trial, folder, options.seed), numbers))
    table(rows)
    failed = sum(False in row.values() for row in rows)
    print(f"{len(rows) - failed} of {len(rows)} kills did no harm.")
    raise SystemExit(bool(failed))


if __name__ == "__main__":
    main()
