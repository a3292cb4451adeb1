"""What a simulated log looks like."""

from typing import Literal, Self

from pydantic import Field, NonNegativeInt, PositiveInt, model_validator

from configs.section import Section


class Scenario(Section):
    events: PositiveInt = 100_000
    """Rows in the log, spread evenly over the days."""
    users: PositiveInt = 2_000
    """Users who may appear. Some are far more active than others."""
    items: PositiveInt = 1_000
    """Items in the catalogue."""
    days: PositiveInt = 30
    """Days in the log, one file each, from 2024-01-01."""
    seed: NonNegativeInt = 0
    """Seeds every random choice."""
    topics: int | None = Field(None, ge=3)
    """Topics for each audience. An item has one and a user likes two. Follows `items` if unset."""
    focus: float = Field(0.8, ge=0, le=1)
    """The share of visits that go to a topic which the user likes."""
    skew: float = Field(0.9, ge=0, le=4)
    """The Zipf exponent of popularity. 0 is flat."""
    drift: float = Field(0.02, ge=0, le=1)
    """The share of items that trade their popularity each day."""
    arrivals: float = Field(0.0, ge=0, le=1)
    """The share of items that only become available on some later day."""
    tail: float = Field(0.0, ge=0, lt=1)
    """The share of the catalogue that nobody wants, and which so has no feedback."""
    audiences: PositiveInt = 1
    """Groups of users who are never shown one another's items."""
    skipped: float = Field(0.0, ge=0, lt=1)
    """The share of rows that were shown and skipped. Above 0 the log has a label column."""
    session_length: float = Field(1.0, ge=1)
    """The mean events in a visit, which stays on one topic. Above 1 the log has sessions."""
    loyalty: float = Field(0.0, ge=0, le=1)
    """The share of visits that go straight to the user's favourite topic."""
    repeats: float = Field(0.0, ge=0, le=1)
    """The share of events in which a user returns to one of their last 50 items."""
    half_life: float | None = Field(None, gt=0)
    """The hours in which an item loses half its appeal. If set, items come out all day long."""
    purchases: float = Field(0.0, ge=0, lt=1)
    """The share of events that are purchases, not views. Above 0 the log has event types: a view
    leads to more of its topic, and a purchase to the next topic."""
    future_days: NonNegativeInt = 0
    """The last days go to `future/` and not into the log, so their new items have no events yet."""
    format: Literal["csv", "parquet"] = "csv"
    """The format of the log and the catalogue."""

    @property
    def topics_each(self) -> int:
        return self.topics or max(3, round((self.items / self.audiences) ** 0.5 / 2))

    @model_validator(mode="after")
    def _sizes_fit(self) -> Self:
        topics = self.topics_each * self.audiences
        if self.items < topics:
            raise ValueError(f"{topics} topics need at least {topics} items, got {self.items}")
        if self.future_days >= self.days:
            raise ValueError(f"future_days must be below the {self.days} days")
        return self
