"""How the public functions take a config, and hold its output folder while they write."""

import os
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any

from configs.config import Config
from configs.loading import load
from pipeline.runner import check_flags
from transforms.dataset import keeping_catalogue
from transforms.runtime.environment import check_keras
from transforms.runtime.exits import storage_errors
from transforms.storage.lock import locked

ConfigLike = Config | str | os.PathLike[str] | Mapping[str, Any]
"""A config, the path of one, or a dict with its keys."""


def loaded(config: ConfigLike) -> Config:
    return config if isinstance(config, Config) else load(config)


@contextmanager
def writing(config: ConfigLike, beam_flags: Sequence[str] = ()) -> Iterator[Config]:
    config = loaded(config)
    # Now, since the work that would trip over these may be an hour away.
    check_keras()
    check_flags(beam_flags)
    with storage_errors(), locked(config.output), keeping_catalogue():
        yield config
