"""What fitting the item-to-item model found."""

from pydantic import BaseModel

from trainer.ops.intervals import Estimate
from transforms.storage import files
from transforms.storage.records import Record

MODEL = "Debiased"


class LabelCounts(BaseModel):
    """rows = relevant + irrelevant + the sum of `set_aside`."""

    rows: int
    relevant: int
    irrelevant: int
    seeds: int
    """Seeds with at least one relevant item."""
    set_aside: dict[str, int]
    """Rows by reason, such as "unknown item" or "not judged yet"."""
    unknown_ids: list[str]
    """The first few ids that the data set does not have."""


class Similarity(Record):
    fingerprint: str
    preset: str
    labels: LabelCounts
    folds: int
    metrics: dict[str, dict[str, Estimate]]
    """By method, the fitted model first, then by metric. No seed is scored by a fit that saw it."""
    weights: dict[str, float]
    """By signal: what one standard deviation of it adds to the log of the score."""

    @staticmethod
    def path(output: str) -> str:
        return files.join(output, "similar", "similarity.json")
