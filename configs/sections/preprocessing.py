"""How the log becomes examples."""

from pydantic import Field

from configs.section import Section


class Data(Section):
    history: int = Field(32, ge=1, le=1000)
    """How many of a user's latest events each example holds."""
    retention_days: int | None = Field(None, ge=1)
    """Keep this many days, counted back from the log's newest, and delete what is older."""
    min_count: int = Field(2, ge=1)
    """How often one run must see a feature value to give it an embedding of its own."""
    max_vocabulary: int = Field(1_000_000, ge=0)
    """The most feature values of one table that get an embedding of their own."""
    hash_buckets: int = Field(1024, ge=1)
    """How many embeddings the rare and unseen feature values of one table share."""
    task_events: int = Field(250_000, ge=1)
    """About how many events a worker holds at once, and so the size of a large day's shards."""
