"""A whole `towerline run` with one new day of 2,000 events, after one year and after ten.

There are 20,000 items. Half of the events are by users who stay for a quarter, and half by users
who never leave, and whose pasts therefore grow with the log.
"""

import argparse
import statistics
import sys
import tempfile
from pathlib import Path

from benchmarks.preprocess import Shape, in_new_process, write_log
from benchmarks.timing import measured, read_mb, table

DAILY_EVENTS, NEW_DAYS = 2000, 3
CONFIG = "log: {path: log, user: user, item: item, time: time}\noutput: run\n"


def new_day(folder: Path, days: int, new_days: int) -> dict[str, object]:
    """The medians over the last `new_days`, which come one by one after a first run."""
    shape = Shape(DAILY_EVENTS * days, 10_000, 20_000, days, files=days, stay=90)
    folder.mkdir(parents=True)
    in_new_process(write_log, folder, shape)
    (folder / "config.yaml").write_text(CONFIG)
    files = sorted((folder / "log").iterdir())[-new_days:]
    waiting = [file.rename(folder / file.name) for file in files]
    run = [sys.executable, "-m", "towerline", "run", folder / "config.yaml"]
    first, runs = measured(run)[0], []
    for file, place in zip(waiting, files, strict=True):
        file.rename(place)
        before = read_mb()
        runs.append((*measured(run), read_mb() - before))
    seconds, peak, read = map(statistics.median, zip(*runs, strict=True))
    log = {"Days": days, "Events": shape.events, "First run, s": first}
    return log | {"One new day, s": seconds, "Peak GB": peak, "MB read": read}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--quick", action="store_true", help="10 and 100 days")
    parser.add_argument("--work", type=Path, help="a new folder in which the runs are kept")
    options = parser.parse_args()
    lengths, new_days = ((10, 100), 1) if options.quick else ((365, 3650), NEW_DAYS)
    with tempfile.TemporaryDirectory() as scratch:
        work = Path(options.work or scratch)
        table([new_day(work / str(days), days, new_days) for days in lengths])


if __name__ == "__main__":
    main()
