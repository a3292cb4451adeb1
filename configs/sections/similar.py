"""Debiased item-to-item lists."""

from typing import Literal

from pydantic import Field

from configs.section import Section


class Similar(Section):
    labels: str | None = None
    """A CSV file of judged pairs, with the columns `seed`, `item` and `relevant` (1 or 0). With
    it, `similar_items` serves debiased lists; without it, the item tower's nearest neighbours."""
    preset: Literal["default", "paper"] = "default"
    """`paper` keeps to Schnabel and Bennett's seven features and hinge loss."""
    session_items: int = Field(1000, ge=2)
    """The most distinct items that count from one session. A larger session is sampled down."""
    pairs: int = Field(30_000_000, ge=1)
    """How many co-occurring pairs are stored, shared equally among items; at least 100 an item."""
    candidates: int = Field(200_000, ge=1)
    """Lists are drawn from this many items, the most popular. Every item still gets a list."""
