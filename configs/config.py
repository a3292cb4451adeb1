"""The whole config."""

from configs.evaluation import Evaluate
from configs.preprocessing import Data
from configs.section import Section
from configs.serving import Index, Publish
from configs.similar import Similar
from configs.tables import Items, Log, Users
from configs.training import Model, Sampling, Train


class Config(Section):
    log: Log
    """The interaction log."""
    items: Items | None = None
    """The catalogue. When given, exactly these items can be recommended."""
    users: Users | None = None
    """Features of users."""
    output: str
    """The folder that every stage writes to: local, or on any Beam file system."""
    exclude_seen: bool = True
    """Never recommend what a user already has. Set it to false where repeats are wanted."""
    seed: int = 0
    """Seeds every random choice."""
    data: Data = Data()
    model: Model = Model()
    sampling: Sampling = Sampling()
    train: Train = Train()
    evaluate: Evaluate = Evaluate()
    index: Index = Index()
    publish: Publish = Publish()
    similar: Similar = Similar()
