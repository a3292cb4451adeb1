"""What training leaves in `<output>/checkpoints`. Imports no TensorFlow."""

from typing import ClassVar, Self

import numpy as np
from pydantic import BaseModel, PrivateAttr

from trainer.records.snapshot import Settled, Snapshot, Trial, unpacked
from trainer.settings import Settings
from transforms.dataset import Dataset
from transforms.storage import files, migrations
from transforms.storage.arrays import read_arrays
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


class Rollback(BaseModel):
    """What a rollback turned down, so that later runs do not bring it back."""

    config: str = ""
    """The rejected model's settings. While the config has them, the older model goes on."""
    held: list[str] = []
    """The days that it held. What the older model knows of them is not unlearned."""
    dataset: str = ""
    """A log without times has no day to hold, so its events as they were count as learned."""
    inputs: dict[str, str] = {}
    """The export's inputs as they stood. The older model is served until one changes."""


class TrainingRecord(Record):
    format: ClassVar[int] = 3
    migrate: ClassVar = staticmethod(migrations.training)

    fingerprint: str
    """Of the weights. It names the checkpoint's files."""
    config: str
    """A fingerprint of the settings with which it was trained."""
    rollback: Rollback = Rollback()
    """Of the last rollback to this checkpoint. Its updates keep only the `config`."""
    parent: str = ""
    """The checkpoint of which this is an update."""
    origin: str = ""
    """The checkpoint that was trained from scratch, where this is an update."""
    dataset: str
    apart_from_stock: str = ""
    """A fingerprint of the data set that a change of stock or price leaves as it is."""
    lineage: str
    erasures: str = ""
    """A fingerprint of the users who had been erased."""
    settings: Settings
    has_seed_item: bool
    learned_until: int
    first_run_events: int
    best_epoch: int
    days: dict[str, tuple[int, str]]
    """The number and the fingerprint of each learned day's events."""
    taken_out: dict[str, tuple[int, int]] = {}
    """By day: the rows that were superseded, and those that were withdrawn or held."""
    curve: list[Point]
    daily: list[Daily] = []
    sizes: dict[str, int] = {}
    """Of the checkpoint's files: weights, snapshot, trial and, for a long log, settled."""
    _output: str = PrivateAttr("")

    @staticmethod
    def path(output: str) -> str:
        return files.join(output, FOLDER, "record.json")

    @classmethod
    def latest(cls, output: str) -> Self | None:
        return cls.read_in(output, cls.path(output))

    @classmethod
    def read_in(cls, output: str, path: str) -> Self | None:
        record = cls.read(path)
        return record.kept_in(output) if record else None

    def kept_in(self, output: str) -> Self:
        """Says in which output folder the checkpoint's files are."""
        self._output = output
        return self

    @property
    def first_run(self) -> str:
        return self.origin or self.fingerprint

    def fits(self, dataset: Dataset) -> bool:
        """Whether its rows and inputs still mean what the data set's do."""
        return (self.lineage, self.settings.history) == (dataset.lineage, dataset.history)

    def file(self, part: str) -> str:
        return part_path(self._output, self.fingerprint, part)

    def snapshot(self) -> Snapshot:
        return Snapshot(**unpacked(read_arrays(self.file("snapshot"))))

    def frequencies(self) -> tuple[np.ndarray, np.ndarray]:
        arrays = read_arrays(self.file("snapshot"), skipping=("quer", "item_"))
        return arrays["estimated_frequency"], arrays["counted_frequency"]

    def settled(self, dataset: Dataset, skipping: tuple[str, ...] = ()) -> Settled | None:
        """None for a short log, and where one of the settled days has changed."""
        if "settled" not in self.sizes:
            return None
        settled = Settled.unpacked(read_arrays(self.file("settled"), skipping))
        return settled if settled.events == dataset.fingerprint_before(settled.until) else None

    def trial(self) -> Trial:
        return Trial(**unpacked(read_arrays(self.file("trial"))))


def part_path(output: str, fingerprint: str, part: str) -> str:
    return files.join(output, FOLDER, f"{fingerprint}.{part}.npz")
