"""Runs the benchmarks one after another, each in a process of its own. `make bench` calls this."""

import argparse
import subprocess
import sys
from pathlib import Path

# For each: the folder that it reads below --data, or None where it makes its own input.
BENCHMARKS = {
    "reading": None,
    "preprocess": None,
    "training": ".",
    "quality": ".",
    "scenarios": ".",
    "evaluation": None,
    "search": None,
    "serving": None,
    "server": None,
    "checks": ".",
    "startup": None,
    "daily": None,
    "years": None,
    "growth": None,
    "crashes": None,
    "similar.quality": ".",
    "similar.consistency": None,
    "similar.scale": None,
    "negatives": None,
    "pointwise": ".",
    "papers.frequency": None,
    "papers.links": "wikispeedia",
    "papers.drift": None,
    "papers.mixed_negatives": None,
    "papers.folding": None,
    "papers.softmax": None,
}
SCANN_OP_PYTHON = Path(".venv-scann-op/bin/python")  # Only there does the ScaNN peer load.


def command(name: str, data: Path | None, quick: bool) -> list[str] | None:
    """None when the benchmark needs public data, and there is none."""
    python = SCANN_OP_PYTHON if name == "search" and SCANN_OP_PYTHON.exists() else sys.executable
    words = [str(python), "-m", f"benchmarks.{name}", *["--quick"] * quick]
    if (folder := BENCHMARKS[name]) is None:
        return words
    return data and [*words, "--data", str(data / folder)]


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
    parser.add_argument("names", nargs="*", help=f"by default all: {', '.join(BENCHMARKS)}")
    parser.add_argument("--data", type=Path, help="the folder of public data sets")
    parser.add_argument("--quick", action="store_true", help="smaller inputs")
    arguments = parser.parse_args()
    if unknown := set(arguments.names) - BENCHMARKS.keys():
        parser.error(f"no benchmark {', '.join(unknown)}; choose from {', '.join(BENCHMARKS)}")
    failed = []
    for name in arguments.names or BENCHMARKS:
        print(f"\n## {name}\n", flush=True)
        if (words := command(name, arguments.data, arguments.quick)) is None:
            print("Skipped: it needs the public data sets. See docs/benchmarks.md.")
        elif subprocess.call(words):
            failed.append(name)
    if failed:
        raise SystemExit(f"Failed: {', '.join(failed)}")


if __name__ == "__main__":
    main()
