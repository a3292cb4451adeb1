"""The model and how it is trained."""

from typing import Literal

from configs.section import Section


class Sampling(Section):
    correction: Literal["streaming", "counts", "none"] = "streaming"
    uniform_negatives: int | None = None


class Model(Section):
    preset: Literal["default", "paper"] = "default"
    dimensions: int | None = None
    temperature: float | None = None


class Train(Section):
    objective: Literal["softmax", "pointwise"] = "softmax"
    negatives: Literal["auto", "balanced", "uniform", "skipped", "skipped+uniform"] = "auto"
    epochs: int | None = None
    batch_size: int | None = None
