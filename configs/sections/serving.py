"""The index and the published versions."""

from typing import Literal

from pydantic import Field

from configs.section import Section

MAX_K = 10_000
"""The most items that one row of an answer may hold."""
MAX_WIDTH = 100_000
"""The longest list that one row of a request may hold."""
MAX_ROWS = 25_000
"""In one request."""
MAX_CELLS = 10_000_000
"""The most entries, padding included, in all rows of one list of a request or of its answer."""
MAX_TEXT = 4_000_000
"""The most bytes in a request's distinct conditions, or in one of its text features."""


class Index(Section):
    kind: Literal["auto", "exact", "scann", "scann-op"] = "auto"
    """`scann` runs in stock TF Serving, and `scann-op` needs a server with ScaNN's op. `auto` is
    `scann` where that is faster than `exact`."""
    k: int = Field(100, ge=1, le=MAX_K)
    """How many items `serving_default` and `similar_items` return."""
    target_recall: float = Field(0.95, gt=0, le=1)
    """The share of the exact top k that an approximate index must find."""


class Publish(Section):
    keep: int = Field(3, ge=1)
    """How many versions stay in the serving folder. A rollback needs at least two."""
    max_quality_drop: float = Field(0.05, ge=0, le=1)
    """Refuse a model whose recall is lower than the served version's by more than this share,
    beyond sampling noise. 1 accepts any fall."""
    pasts: bool = True
    """Store each user's past in the model, for `recommend_user`. Without it, callers send the
    history."""
