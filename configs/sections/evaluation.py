"""How a model is measured."""

from pydantic import Field, PositiveInt

from configs.section import Section


class Evaluate(Section):
    k: tuple[PositiveInt, ...] = Field((10, 50, 100), min_length=1)
    """The list lengths at which Recall, NDCG and MRR are measured."""
    queries: PositiveInt = 10_000
    """The most held-out events to score. Beyond it they are sampled."""
