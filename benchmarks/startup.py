"""How soon the command answers when it has nothing to compute."""

import argparse
import subprocess
import sys
import tempfile
from functools import partial

from benchmarks.timing import median_seconds, table
from towerline.simulate import simulate


def call(code: int, *words: str) -> None:
    ended = subprocess.run([sys.executable, "-m", "towerline", *words], capture_output=True)
    if ended.returncode != code:
        raise RuntimeError(ended.stderr.decode())


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--quick", action="store_true", help="one call of each instead of five")
    repeats = 1 if parser.parse_args().quick else 5
    with tempfile.TemporaryDirectory() as folder:
        simulate(folder, events=20_000, days=365)
        run = ("run", f"{folder}/config.yaml", "--set", "train.epochs=1")
        call(0, *run)
        cases = {
            "--help": partial(call, 0, "--help"),
            "A misspelt config key": partial(call, 2, *run, "--set", "index.knd=exact"),
            "A run with nothing new, on 365 daily files": partial(call, 0, *run),
        }
        table(
            [{"Command": name, "Seconds": median_seconds(f, repeats)} for name, f in cases.items()]
        )


if __name__ == "__main__":
    main()
