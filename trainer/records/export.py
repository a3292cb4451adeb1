"""What a version holds and what was measured of it. Imports no TensorFlow."""

from pathlib import Path
from typing import ClassVar, Self

from pydantic import BaseModel

from configs.config import Config
from configs.errors import UserError
from configs.section import fingerprint
from trainer.records.training import Rollback, TrainingRecord
from transforms.storage import files, migrations, versions
from transforms.storage.records import Record

RETENTION_GRACE = 10 * 86_400 * 1_000_000
"""Under retention, a version goes once it is ten days behind: it knows users who have expired."""


class Search(BaseModel):
    kind: str
    items: int
    k: int
    leaves: int
    leaves_searched: int
    target_recall: float
    recall: float
    """The share of the exact top k that it returns, for requests that it was not tuned on."""
    requests: int
    request_ms: float
    """The median time of one request, from raw ids to item ids, on the machine that exported."""
    search_ms: float
    """Of the search alone."""
    exact_search_ms: float


class Quality(BaseModel):
    """Recall@k on the events from `since` on, of a model that had not learned them."""

    since: int
    queries: int
    k: int
    recall: float


class Export(Record):
    format: ClassVar[int] = 2
    migrate: ClassVar = staticmethod(migrations.export)

    version: int
    model: int
    """The version that first held these weights. It differs after a rollback."""
    checkpoint: str = ""
    """The fingerprint of the checkpoint that it was made from. Early releases left it out."""
    inputs: dict[str, str]
    """A fingerprint of each thing that it was made from."""
    rollback: Rollback | None = None
    """Set where a rollback published it."""
    erasures: str
    """A fingerprint of the users who had been erased."""
    learned_until: int
    search: Search
    quality: Quality | None
    comparison: str
    """How its quality compared with the version before it."""
    withheld: int = 0
    """Items that left the catalogue after these weights were exported, and are never returned."""

    @classmethod
    def of(cls, output: str, version: int) -> Self:
        path = files.join(versions.path(output, version), versions.RECORD)
        record = cls.read(path)
        if record is None:  # Only a reader without the lock can meet this.
            raise UserError(f"{path} was deleted while it was being read. Try again.")
        return record

    @classmethod
    def all(cls, output: str) -> list[Self]:
        """Of every version in the serving folder, oldest first."""
        return [cls.of(output, version) for version in versions.published(output)]

    @classmethod
    def latest(cls, output: str) -> Self | None:
        """Of the version being served."""
        if not versions.published(output):
            return None
        return versions.load_newest(output, lambda folder: cls.of(output, int(Path(folder).name)))

    @property
    def held_to(self) -> dict[str, str]:
        """The inputs whose change calls for a new version.

        Only new events end a rollback, and not an update that has learned nothing.
        """
        if self.rollback is None:
            return self.inputs
        inputs = self.inputs | self.rollback.inputs
        return {key: value for key, value in inputs.items() if key not in ("model", "lists")}

    def has(self, output: str, file: str) -> bool:
        return files.exists(files.join(versions.path(output, self.version), file))

    def is_from(self, training: TrainingRecord) -> bool:
        if self.checkpoint:
            return self.checkpoint == training.fingerprint
        return (self.inputs.get("model"), self.learned_until) == (
            fingerprint(training.fingerprint),
            training.learned_until,
        )


class Tally(BaseModel):
    """How often two models had the target in their top k, for the same queries.

    The queries have weights, whose mean is 1.
    """

    k: int
    queries: int
    served: float
    new: float
    variance: float
    """Of the difference in hits, were the two models equally good."""


class Evidence(BaseModel):
    """The latest comparisons of one config's models with one served model."""

    config: str
    against: str
    until: int
    """Events before this time have been counted."""
    tallies: list[Tally]


class Refusal(Record):
    """Why the gate stopped the last export. It goes when one succeeds."""

    format: ClassVar[int] = 2
    migrate: ClassVar = staticmethod(migrations.export)

    inputs: dict[str, str]
    reason: str
    evidence: Evidence | None = None

    @staticmethod
    def path(output: str) -> str:
        return files.join(output, "refused.json")


def surplus(config: Config) -> list[int]:
    """Versions beyond `publish.keep`, those that were rolled back or replaced by a copy, and
    those that know users who were erased or have long expired."""
    records = Export.all(config.output)[::-1]
    kept = records[:1]
    for record in records[1:]:
        behind = kept[0].learned_until - record.learned_until
        is_expired = config.data.retention_days and behind > RETENTION_GRACE
        if record.model < kept[-1].model and record.erasures == kept[0].erasures and not is_expired:
            kept.append(record)
    return [record.version for record in records if record not in kept[: config.publish.keep]]
