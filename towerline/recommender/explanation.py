"""Why an item got its score: by the model's signals, and by the items of the history."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

from transforms.version import Answer, Past

HISTORY_ITEMS = 100
"""How many of the latest distinct items are tried, beside the explained item itself."""


@dataclass(frozen=True)
class Explanation:
    """An item's score, and its causes, from the one that raises it most to the one that lowers it.

    `signals` gives each group of signals the amount by which the score would fall if they had their
    usual values. `history` gives each of the latest items the amount by which it would fall without
    that item. Causes act together, so these amounts need not add up to the score.
    """

    item: str
    score: float
    signals: dict[str, float]
    history: dict[str, float]


def explain(item: str, past: Past, ask: Callable[[Sequence[Past]], Answer]) -> Explanation:
    """`ask` calls the signature `explain` for this item, with one row for each past."""
    distinct = [each for each in dict.fromkeys(reversed(past.items)) if each]
    tried = [each for n, each in enumerate(distinct) if n < HISTORY_ITEMS or each == item]
    answer = ask([past, *(_without(past, each) for each in tried)])
    score, names = float(answer["score"][0]), [name.decode() for name in answer["signals"][0]]
    falls = (score - answer["score"][1:]).tolist()
    signals = _highest_first(names, answer["effects"][0].tolist())
    return Explanation(item, score, signals, _highest_first(tried, falls))


def _without(past: Past, item: str) -> Past:
    return Past(["" if each == item else each for each in past.items], past.events)


def _highest_first(names: list[str], amounts: list[float]) -> dict[str, float]:
    return dict(sorted(zip(names, amounts, strict=True), key=lambda pair: -pair[1]))
