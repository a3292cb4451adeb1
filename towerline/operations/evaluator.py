"""Evaluation in a second process, which has a core to itself while the export traces its graph.

That process writes no file. It reads its task from stdin and prints the figures, so it ends by
itself if the run is killed.
"""

import json
import os
import subprocess
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from subprocess import DEVNULL, PIPE

from configs.config import Config
from trainer.evaluation.record import Evaluation
from trainer.evaluation.stage import measure, store
from trainer.training.record import TrainingRecord
from transforms.dataset import Dataset
from transforms.runtime.environment import own_process

LEAST_EVENTS = 50_000  # A smaller log is evaluated before a process could start.
MOST_ITEMS = 300_000  # A larger catalogue needs too much memory for two stages at once.


class Evaluator:
    def __init__(self, process: subprocess.Popen[bytes], config: Config) -> None:
        self._process, self._config = process, config

    def begin(self) -> None:
        """Call it once the model is trained."""
        config, pipe = self._config, self._process.stdin
        assert pipe
        task = [config.output, sorted(set(config.evaluate.k)), config.exclude_seen, config.seed]
        with suppress(BrokenPipeError):
            pipe.write(f"{json.dumps(task)}\n".encode())

    def finish(self) -> Evaluation | None:
        """Waits for the figures, and stores them. None if the process failed."""
        printed, _ = self._process.communicate()
        if self._process.returncode:
            return None
        return store(self._config, Evaluation.model_validate_json(printed))


def is_worthwhile(dataset: Dataset) -> bool:
    manifest = dataset.manifest
    return manifest.rows_used >= LEAST_EVENTS and manifest.entities["items"].count <= MOST_ITEMS


@contextmanager
def started(config: Config) -> Iterator[Evaluator]:
    """Start it before training, so that its imports are done by then."""
    command = [sys.executable, "-P", "-m", __name__]
    environment = os.environ | {"PYTHONPATH": os.pathsep.join(map(os.path.abspath, sys.path))}
    with subprocess.Popen(
        command, bufsize=0, stdin=PIPE, stdout=PIPE, stderr=DEVNULL, env=environment
    ) as process:
        try:
            # The run itself takes longer, so it goes first whenever it can use every core.
            os.setpriority(os.PRIO_PROCESS, process.pid, os.nice(0) + 10)
            yield Evaluator(process, config)
        finally:
            process.kill()


if __name__ == "__main__":
    own_process()
    output, cutoffs, exclude_seen, seed = json.loads(input())
    training = TrainingRecord.latest(output)
    assert training
    found = measure(Dataset.open(output), training.snapshot(), cutoffs, exclude_seen, seed)
    sys.stdout.buffer.write(found.model_dump_json().encode())
