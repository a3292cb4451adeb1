"""What evaluation found."""

from typing import Literal

from pydantic import BaseModel, Field

from trainer.ops.intervals import FEWEST_GROUPS, Estimate
from transforms.storage import files
from transforms.storage.records import Record

MODEL = "Model"
FIRST_STAGE = "First stage alone"
"""The model without its second stage, where it has one. It is no baseline."""
_AS_OBJECT = {"Own items": "the user's own items", "What follows": "what follows the last item"}


class Slice(BaseModel):
    """Each method's recall on some of the queries."""

    queries: int
    recall: dict[str, Estimate]
    """At the largest k."""
    top_recall: dict[str, Estimate] = Field(default_factory=dict)
    """At the smallest k."""


class Reach(BaseModel):
    """How widely a method's lists, at the smallest k, spread over the catalogue."""

    coverage: float
    """The share of the catalogue that is in at least one list."""
    head_share: float
    """The share of places that go to head items."""
    median_events: float
    """The median number of earlier events of a listed item."""


class Lead(BaseModel):
    """The model's recall at k minus a baseline's, on the same queries."""

    baseline: str
    k: int
    difference: Estimate

    @property
    def outcome(self) -> Literal["ahead", "level", "behind"]:
        """`level` where chance could explain the difference."""
        low, high = self.difference.low, self.difference.high
        if low is None or high is None or low <= 0 <= high:
            return "level"
        return "ahead" if low > 0 else "behind"


class Example(BaseModel):
    """One query by item titles, or ids where there are none. It does not name its user."""

    history: list[str]
    seed_item: str | None
    target: str
    rank: int | None
    recommended: list[str]


class Evaluation(Record):
    fingerprint: str
    since: int | None = None
    """When the held-out events begin, in microseconds. None without a time column."""
    k: list[int]
    exclude_seen: bool
    items: int
    queries: int = 0
    users: int = 0
    """The groups that intervals resample: users, or seed items where there are none."""
    half_life_days: float | None = None
    metrics: dict[str, dict[str, Estimate]] = Field(default_factory=dict)
    """By method, the model first, and then by a name such as `Recall@10`."""
    leads: list[Lead] = Field(default_factory=list)
    second_stage: list[Lead] = Field(default_factory=list)
    """The model's lead over its own first stage. Empty where it has no second."""
    by_repeat: dict[str, Slice] = Field(default_factory=dict)
    """Empty with `exclude_seen`, under which no target is a repeat."""
    by_target: dict[str, Slice] = Field(default_factory=dict)
    by_history: dict[str, Slice] = Field(default_factory=dict)
    reach: dict[str, Reach] = Field(default_factory=dict)
    reach_lists: int = 0
    frequencies: list[tuple[float, float]] = Field(default_factory=list)
    """A sample of items' counted and estimated chances of being in a batch."""
    examples: list[Example] = Field(default_factory=list)

    @staticmethod
    def path(output: str) -> str:
        return files.join(output, "evaluation", "record.json")

    def table(self) -> list[dict[str, str]]:
        """One row a method, for a terminal."""
        names = [*(f"Recall@{k}" for k in self.k), f"NDCG@{self.k[0]}", f"MRR@{self.k[0]}"]
        return [
            {"Method": method} | {name: f"{metrics[name].value:.4f}" for name in names}
            for method, metrics in self.metrics.items()
        ]

    def verdicts(self) -> list[str]:
        """Whether the model beats the baselines, in plain sentences."""
        if not self.queries:
            return ["No held-out event could be scored, so the model's quality is unknown."]
        if self.users < FEWEST_GROUPS:
            return ["Too few users have held-out events to say whether the model beats a baseline."]
        if all(lead.outcome == "ahead" for lead in self.leads):
            return [f"The model beats every baseline at {_recalls(self.k)}."]
        wording = {
            "behind": "The model loses to {} at {}.",
            "level": "The model does not clearly beat {} at {}: the gap is within noise.",
            "ahead": "The model beats {} at {}.",
        }
        cases: dict[tuple[str, str], list[int]] = {}
        for lead in sorted(self.leads, key=lambda lead: list(wording).index(lead.outcome)):
            cases.setdefault((lead.outcome, lead.baseline), []).append(lead.k)
        return [
            wording[outcome].format(
                _AS_OBJECT.get(baseline, baseline[0].lower() + baseline[1:]), _recalls(cutoffs)
            )
            for (outcome, baseline), cutoffs in cases.items()
        ]


def _recalls(cutoffs: list[int]) -> str:
    return "Recall" + ", ".join(f"@{k}" for k in cutoffs)
