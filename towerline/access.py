"""How the server and the recommender take a config."""

from configs.config import Config
from configs.loading import ConfigLike, load


def loaded(config: ConfigLike) -> Config:
    return load(config)
