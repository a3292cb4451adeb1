"""Every user's top k from the served version, as a Beam job: one file for each range of users."""

import re
from collections.abc import Sequence
from typing import Literal

import apache_beam as beam
import pyarrow as pa
import pyarrow.parquet as pq
from apache_beam.utils.shared import Shared

from configs.config import Config
from configs.errors import UserError
from configs.sections.serving import MAX_K
from pipeline.runner import beam_job
from transforms.dataset import Dataset
from transforms.runtime.progress import say
from transforms.spreadsheet import write_csv
from transforms.storage import files, versions
from transforms.version import Version

ROWS_PER_FILE = 2_500_000
_OURS = re.compile(r"recommendations-\d{5,}-of-\d{5,}\.(parquet|csv)")

Format = Literal["parquet", "csv"]


def batch(
    config: Config,
    to: str,
    format: Format = "parquet",
    k: int | None = None,
    beam_flags: Sequence[str] = (),
) -> list[str]:
    """Writes rows of user, rank, item, score and title in place of an earlier batch in `to`.

    Returns the files.
    """
    k = config.index.k if k is None else k
    if config.log.user is None:
        raise UserError("A batch has a list for each user. Set `log.user` to their column.")
    if format not in ("parquet", "csv"):
        raise UserError(f"The format must be parquet or csv, and is {format!r}.")
    if not 1 <= k <= MAX_K:
        raise UserError(f"k must be from 1 to {MAX_K:,}, and is {k}.")

    recommend = _Recommend(config.output, versions.newest(config.output), k, format)
    users = Dataset.open(config.output).manifest.entities["users"].count
    size = ROWS_PER_FILE // max(k, 100)
    ranges = [slice(start, start + size) for start in range(0, max(users, 1), size)]
    names = [f"recommendations-{n:05}-of-{len(ranges):05}.{format}" for n in range(len(ranges))]
    unfinished = [files.join(to, f".{name}.unfinished") for name in names]
    with beam_job(beam_flags) as job:
        tasks = job | "Ranges of users" >> beam.Create(zip(ranges, unfinished, strict=True))
        _ = tasks | "Recommend" >> beam.ParDo(recommend)

    root = files.join(to, "")
    files.remove(*(p for p in files.listing(to) if _OURS.fullmatch(p.removeprefix(root))))
    paths = [files.join(to, name) for name in names]
    files.rename(unfinished, paths)
    say(f"Wrote each user's top {k:,} to {to}.")
    return paths


class _Loaded:
    """What a worker's threads share."""

    def __init__(self, output: str, folder: str) -> None:
        self.version = Version(folder, output, optimised=True)
        self.users: pa.Array = Dataset.open(output).ids("users")


class _Recommend(beam.DoFn):
    def __init__(self, output: str, folder: str, k: int, format: Format) -> None:
        self.output, self.folder, self.k, self.format = output, folder, k, format
        self.shared = Shared()

    def setup(self) -> None:
        self.loaded = self.shared.acquire(lambda: _Loaded(self.output, self.folder))

    def process(self, task: tuple[slice, str]) -> None:
        users, path = task
        present = [user for user in self.loaded.users[users].to_pylist() if user]  # Not erased.
        table = self.loaded.version.top(present, {"k": [self.k]})
        with files.writing(path) as file:
            if self.format == "csv":
                write_csv(file, [table])
            else:
                pq.write_table(table, file, use_dictionary=["user", "rank"], write_statistics=False)
