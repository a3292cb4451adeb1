"""What training leaves in `<output>/checkpoints`. Imports no TensorFlow."""

from typing import Self

import numpy as np
from pydantic import BaseModel, PrivateAttr

from trainer.settings import Settings
from trainer.training.archive import read_arrays
from trainer.training.snapshot import Snapshot, Trial, unpacked
from transforms.storage import files
from transforms.storage.records import Record

FOLDER = "checkpoints"


class Point(BaseModel):
    step: int
    examples: int
    phase: str  # train, finish or update
    loss: float
    validation_recall: float | None = None  # at 100


class Daily(BaseModel):
    """Recall@100 on a day, before the model learned it."""

    day: str
    queries: int
    recall: float


class TrainingRecord(Record):
    fingerprint: str
    """Of the weights. It names the checkpoint's files."""
    config: str
    dataset: str
    lineage: str
    settings: Settings
    has_seed_item: bool
    learned_until: int
    first_run_events: int
    best_epoch: int
    trend_weight: float
    days: dict[str, tuple[int, str]]
    """The number and the fingerprint of each learned day's events."""
    curve: list[Point]
    daily: list[Daily] = []
    sizes: dict[str, int] = {}
    """Of the checkpoint's files: weights, snapshot and trial."""
    _output: str = PrivateAttr("")

    @staticmethod
    def path(output: str) -> str:
        return files.join(output, FOLDER, "record.json")

    @classmethod
    def latest(cls, output: str) -> Self | None:
        record = super().latest(output)
        if record is not None:
            record._output = output
        return record

    def file(self, part: str) -> str:
        return part_path(self._output, self.fingerprint, part)

    def snapshot(self) -> Snapshot:
        return Snapshot(**unpacked(read_arrays(self.file("snapshot"))))

    def frequencies(self) -> tuple[np.ndarray, np.ndarray]:
        arrays = read_arrays(self.file("snapshot"), skipping=("quer", "item_"))
        return arrays["estimated_frequency"], arrays["counted_frequency"]

    def trial(self) -> Trial:
        return Trial(**unpacked(read_arrays(self.file("trial"))))


def part_path(output: str, fingerprint: str, part: str) -> str:
    return files.join(output, FOLDER, f"{fingerprint}.{part}.npz")
