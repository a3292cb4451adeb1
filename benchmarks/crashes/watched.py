"""The `towerline` command, which asks its launcher before each change to the output folder.

    python -m benchmarks.crashes.watched OUTPUT run CONFIG

It starts no thread, so the command forks as it always does, and the fork asks too.
"""

import os
import sys

from towerline.cli import main

CHANGE = "May I change a file?"


def ask_before_changes(output: str) -> None:
    def ask(event: str, arguments: tuple) -> None:
        opens_to_write = event == "open" and arguments[2] & (os.O_WRONLY | os.O_RDWR)
        changes = opens_to_write or event in ("os.rename", "os.remove", "shutil.rmtree")
        if changes and str(arguments[0]).startswith(output):
            os.write(1, f"{CHANGE} {os.getpid()}\n".encode())
            os.read(0, 1)

    sys.addaudithook(ask)


if __name__ == "__main__":
    ask_before_changes(sys.argv[1])
    main(sys.argv[2:])
