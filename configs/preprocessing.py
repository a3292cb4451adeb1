"""How the log becomes examples."""

from pydantic import Field

from configs.section import Section


class Data(Section):
    history: int = Field(100, ge=1, le=1000)
    """How many of a user's latest events each example holds."""
