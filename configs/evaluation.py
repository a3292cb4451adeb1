"""How a model is measured."""

from configs.section import Section


class Evaluate(Section):
    k: tuple[int, ...] = (10, 50, 100)
    queries: int = 10_000
