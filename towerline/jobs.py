"""Files made from a run's output. Each job holds the lock, so that it reads one state of it."""

import os
from collections.abc import Sequence
from typing import Literal

from configs.loading import absolute
from pipeline.jobs.negatives import Written, write_negatives
from towerline.access import Source, writing


def batch(
    config: Source,
    to: str | os.PathLike[str],
    format: Literal["parquet", "csv"] = "parquet",
    k: int | None = None,
    beam_flags: Sequence[str] = (),
) -> list[str]:
    """Writes every user's top k into the folder `to`, and returns the files."""
    from pipeline.jobs.recommend import batch

    with writing(config, beam_flags) as config:
        return batch(config, absolute(to), format, k, beam_flags)


def negatives(config: Source, to: str | os.PathLike[str]) -> Written:
    """Writes the log's distinct positives and as many balanced negatives, as `user,item,label`."""
    with writing(config) as config:
        return write_negatives(config, absolute(to))


def labelling_sheet(
    config: Source,
    to: str | os.PathLike[str],
    seeds: int = 50,
    candidates: int = 10,
    beam_flags: Sequence[str] = (),
) -> int:
    """Writes pairs of items to judge, and returns how many. Filled in, it is `similar.labels`."""
    from pipeline.jobs.cooccurrence import count
    from trainer.similar.sheet import write_sheet

    with writing(config, beam_flags) as config:
        count(config, beam_flags)
        return write_sheet(config, absolute(to), seeds, candidates)
