"""What training leaves in `<output>/checkpoints`. Imports no TensorFlow."""

import zipfile
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from pydantic import BaseModel, PrivateAttr

from configs.errors import UserError
from trainer.evaluation.queries import Queries
from trainer.settings import Settings
from transforms import files
from transforms.records import Record

FOLDER = "checkpoints"
Arrays = dict[str, np.ndarray]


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


@dataclass(frozen=True)
class Snapshot:
    """The model before it learned the events from `since` on, and a sample of those events."""

    queries: Queries
    since: int
    query_vectors: np.ndarray
    item_vectors: np.ndarray
    estimated_frequency: np.ndarray
    counted_frequency: np.ndarray

    def without(self, users: np.ndarray) -> Self:
        queries, rows = _without(self.queries, users)
        return replace(self, queries=queries, query_vectors=self.query_vectors[rows])


@dataclass(frozen=True)
class Trial:
    """How the model's last state before the events from `since` on ranked a sample of them."""

    queries: Queries
    since: int
    ranks: np.ndarray

    def without(self, users: np.ndarray) -> Self:
        queries, rows = _without(self.queries, users)
        return replace(self, queries=queries, ranks=self.ranks[rows])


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
        return Snapshot(**_unpacked(read_arrays(self.file("snapshot"))))

    def frequencies(self) -> tuple[np.ndarray, np.ndarray]:
        arrays = read_arrays(self.file("snapshot"), skipping=("quer", "item_"))
        return arrays["estimated_frequency"], arrays["counted_frequency"]

    def trial(self) -> Trial:
        return Trial(**_unpacked(read_arrays(self.file("trial"))))


def part_path(output: str, fingerprint: str, part: str) -> str:
    return files.join(output, FOLDER, f"{fingerprint}.{part}.npz")


def write_arrays(path: str, arrays: Mapping[str, np.ndarray]) -> int:
    """Returns the file's size."""
    with files.writing(path) as file:
        np.savez(file, allow_pickle=False, **arrays)
        return file.tell()


def read_arrays(path: str, skipping: tuple[str, ...] = ()) -> Arrays:
    """All arrays but those whose names start as in `skipping`, checked against their CRCs."""
    try:
        with files.reading(path) as file, np.load(file) as archive:
            return {name: archive[name] for name in archive if not name.startswith(skipping)}
    except (zipfile.BadZipFile, FileNotFoundError, EOFError, ValueError) as error:
        raise UserError(
            f"{path} is damaged or missing. Restore it from a backup, or delete it and run "
            "`towerline run`, which trains again."
        ) from error


def packed(scored: Snapshot | Trial) -> Arrays:
    own = {name: np.asarray(value) for name, value in vars(scored).items() if name != "queries"}
    return own | {f"queries/{name}": a for name, a in scored.queries.to_arrays().items()}


def _unpacked(arrays: Arrays) -> dict:
    names = [name for name in arrays if name.startswith("queries/")]
    queries = Queries.from_arrays({name.partition("/")[2]: arrays.pop(name) for name in names})
    return arrays | {"queries": queries, "since": int(arrays["since"])}


def _without(queries: Queries, users: np.ndarray) -> tuple[Queries, np.ndarray]:
    """Drops these users' queries, and blanks their pasts. Also returns the rows that stay."""
    gone = np.isin(queries.user, users)
    past = queries.past_items.copy()
    for start, stop in zip(queries.past_starts[gone], queries.past_ends[gone], strict=True):
        past[start:stop] = 0
    rows = np.flatnonzero(~gone)
    return replace(queries, past_items=past).take(rows), rows
