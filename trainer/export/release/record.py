"""What a version holds and what was measured of it. Imports no TensorFlow."""

from typing import Self

from pydantic import BaseModel

from transforms.storage import files, versions
from transforms.storage.records import Record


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
    version: int
    model: int
    """The version that first held these weights. It differs after a rollback."""
    inputs: dict[str, str]
    """Fingerprints of what was exported, by the reason that a change in each would give."""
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
        record = cls.read(files.join(versions.path(output, version), versions.RECORD))
        assert record is not None  # A published version is one that has a record.
        return record

    @classmethod
    def latest(cls, output: str) -> Self | None:
        """Of the version being served."""
        published = versions.published(output)
        return cls.of(output, published[-1]) if published else None


class Refusal(Record):
    """Why the gate stopped the last export. It goes when one succeeds."""

    inputs: dict[str, str]
    reason: str

    @staticmethod
    def path(output: str) -> str:
        return files.join(output, "refused.json")
