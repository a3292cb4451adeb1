"""Files made from a run's output. Each job holds the lock, so that it reads one state of it."""

import os
from collections.abc import Sequence
from typing import Literal

from configs.loading import ConfigLike, absolute
from pipeline.jobs.negatives import Written, write_negatives
from towerline.operations.work import writing


def batch(
    config: ConfigLike,
    to: str | os.PathLike[str],
    format: Literal["parquet", "csv"] = "parquet",
    k: int | None = None,
    beam_flags: Sequence[str] = (),
) -> list[str]:
    """Writes every user's best items, as a Beam job, and returns the files.

    Args:
        config: The config, or its path.
        to: The folder to write. An earlier batch in it is replaced.
        format: The files' format. Their columns are `user`, `rank`, `item`, `score` and `title`.
        k: How many items each user gets. By default it is `index.k`.
        beam_flags: Options for Beam, such as `--runner=DataflowRunner`.

    Example:
        >>> towerline.batch("shop.yaml", "top", format="csv", k=20)
    """
    from pipeline.jobs.recommend import batch

    with writing(config, beam_flags) as config:
        return batch(config, absolute(to), format, k, beam_flags)


def vectors(config: ConfigLike, to: str | os.PathLike[str]) -> list[str]:
    """Writes the served model's vectors for a vector database, and returns the two files.

    `items.parquet` has `id`, `title` and `vector`, and `users.parquet` has `id` and `vector`.
    The inner product of a user's vector and an item's is the first stage's score.

    Args:
        config: The config, or its path.
        to: The folder to write.

    Example:
        >>> items, users = towerline.vectors("shop.yaml", "vectors")
    """
    from towerline.recommender.vectors import write_vectors

    with writing(config) as config:
        return write_vectors(config.output, absolute(to))


def negatives(config: ConfigLike, to: str | os.PathLike[str]) -> Written:
    """Writes the log's distinct positives and as many balanced negatives, as `user,item,label`.

    Args:
        config: The config, or its path.
        to: The CSV file to write.

    Example:
        >>> towerline.negatives("shop.yaml", "pairs.csv")
    """
    with writing(config) as config:
        return write_negatives(config, absolute(to))


def labelling_sheet(
    config: ConfigLike,
    to: str | os.PathLike[str],
    seeds: int = 50,
    candidates: int = 10,
    beam_flags: Sequence[str] = (),
) -> int:
    """Writes pairs of items to judge, and returns how many. Filled in, it is `similar.labels`.

    Args:
        config: The config, or its path.
        to: The CSV file to write.
        seeds: How many items to ask about.
        candidates: How many rows each of them gets.
        beam_flags: Options for the Beam job that counts co-occurrence.

    Example:
        >>> towerline.labelling_sheet("shop.yaml", "labels.csv", seeds=20)
    """
    from pipeline.jobs.cooccurrence import count
    from trainer.similar.sheet import write_sheet

    with writing(config, beam_flags) as config:
        count(config, beam_flags)
        return write_sheet(config, absolute(to), seeds, candidates)
