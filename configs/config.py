"""The whole config."""

from pydantic import Field, field_validator

from configs.section import Section
from configs.sections.serving import Index, Publish
from configs.sections.tables import Items, Log, Users
from configs.sections.training import Data, Evaluate, Model, Sampling, Similar, Train


class Config(Section):
    log: Log
    """The interaction log."""
    items: Items | None = None
    """The catalogue. When given, exactly these items can be recommended."""
    users: Users | None = None
    """Features of users."""
    output: str
    """The folder that every stage writes to: local, or on gs://."""
    exclude_seen: bool = True
    """Never recommend what a user already has. Set it to false where repeats are wanted."""
    seed: int = Field(0, ge=0, lt=2**55)
    """Seeds every random choice."""
    data: Data = Data()
    """How the log becomes examples, and how long they are kept."""
    model: Model = Model()
    """The two towers. What is unset follows the log's size and shape."""
    sampling: Sampling = Sampling()
    """Where the softmax's negatives come from, and how their bias is corrected."""
    train: Train = Train()
    """The objective and the schedule."""
    evaluate: Evaluate = Evaluate()
    """How the model is measured on held-out events."""
    index: Index = Index()
    """How the export searches the catalogue."""
    publish: Publish = Publish()
    """What a new version must pass, and how many are kept."""
    similar: Similar = Similar()
    """Debiased "more like this" lists."""

    @field_validator("output")
    @classmethod
    def _no_pattern(cls, output: str) -> str:
        if set(output) & set("*?["):
            raise ValueError(
                f"TensorFlow cannot load a model from {output}, as it reads *, ? and [ as a "
                "pattern. Choose a folder without them."
            )
        return output
