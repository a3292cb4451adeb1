"""Each stage's time and memory in one `towerline run`, as a log and its catalogue grow tenfold."""

import argparse
import re
import subprocess
import sys
import tempfile
import time
from collections import defaultdict
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from benchmarks.timing import measured, resident_gb, table

SIZES = ((1_000_000, 100_000), (10_000_000, 1_000_000))  # events, items
TOWERLINE = (sys.executable, "-m", "towerline")


def watched_run(config: Path) -> dict[str, tuple[float, float]]:
    """By stage: its seconds, and the most GB that the run and its child processes held."""
    run = subprocess.Popen([*TOWERLINE, "run", config], stderr=subprocess.PIPE, text=True)
    stage, seconds, peaks = "", {}, defaultdict(float)

    def watch() -> None:
        while run.poll() is None:
            peaks[stage] = max(peaks[stage], resident_gb(run.pid))
            time.sleep(0.05)

    with ThreadPoolExecutor(1) as pool:
        watching = pool.submit(watch)
        for line in run.stderr:
            print(line, end="", file=sys.stderr)
            if said := re.match(r"\[(\w+)\] (?:done in ([\d.]+) s)?", line):
                stage, seconds[said[1]] = said[1], float(said[2] or 0)
        watching.result()
    if run.returncode:
        raise subprocess.CalledProcessError(run.returncode, run.args)
    return {stage: (took, peaks[stage]) for stage, took in seconds.items()}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--quick", action="store_true", help="a hundredth of the sizes")
    shrink = 100 if parser.parse_args().quick else 1
    runs = []
    for events, items in ((events // shrink, items // shrink) for events, items in SIZES):
        with tempfile.TemporaryDirectory() as folder:
            sizes = [f"--events={events}", f"--items={items}", f"--users={events // 50}"]
            measured([*TOWERLINE, "simulate", folder, *sizes])
            runs.append(watched_run(Path(folder, "config.yaml")))
    table(
        [
            {"Stage": stage, "Small, s": small[0], "Large, s": large[0]}
            | {
                "Growth": large[0] / max(small[0], 0.1),
                "Small, GB": small[1],
                "Large, GB": large[1],
            }
            for stage, small, large in zip(runs[0], *(run.values() for run in runs), strict=True)
        ]
    )


if __name__ == "__main__":
    main()
