"""The index and the published versions."""

from typing import Literal

from configs.section import Section


class Index(Section):
    kind: Literal["auto", "exact", "scann", "scann-op"] = "auto"
    k: int = 100
    target_recall: float = 0.95


class Publish(Section):
    keep: int = 3
