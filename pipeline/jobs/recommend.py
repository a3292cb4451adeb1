"""Every user's top k from the version being served, as a Beam job.

Events are regrouped by ranges of users. A worker then sends each user's past to the saved model,
as a caller would, and writes one file for the range.
"""

import re
from collections.abc import Iterable, Iterator, Sequence
from typing import Literal, NamedTuple

import apache_beam as beam
import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from apache_beam.utils.shared import Shared

from configs.config import Config
from configs.errors import UserError
from configs.sections.serving import MAX_K, MAX_WIDTH
from pipeline.runner import beam_job
from transforms.arrays import groups, positions_in, stable_order, whole, windows
from transforms.dataset import Dataset
from transforms.runtime.progress import say
from transforms.served import Served, as_ids, padded
from transforms.spreadsheet import write_csv
from transforms.storage import files, versions
from transforms.storage.store import Store, Stored, read_table

ROWS_PER_FILE = 2_500_000
CELLS_PER_CALL = 200_000
_OURS = re.compile(r"recommendations-\d{5,}-of-\d{5,}\.(parquet|csv)")
Format = Literal["parquet", "csv"]


class _Events(NamedTuple):
    """Some positive events of the stored file with this number."""

    number: int
    time: np.ndarray
    user: np.ndarray
    item: np.ndarray
    event: np.ndarray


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
    version, dataset = versions.newest(config.output), Dataset.open(config.output)
    users_per_file = ROWS_PER_FILE // max(k, 100)
    parts = max(1, -(-dataset.manifest.entities["users"].count // users_per_file))
    names = [f"recommendations-{part:05}-of-{parts:05}.{format}" for part in range(parts)]
    unfinished = [files.join(to, f".{name}.unfinished") for name in names]
    stored = [span.file for span in dataset.manifest.spans]

    with beam_job(beam_flags) as job:
        events = (
            job
            | "List stored events" >> beam.Create(enumerate(stored))
            | "Split by user"
            >> beam.FlatMap(_by_range, dataset.store, users_per_file, bool(dataset.event_types))
        )
        # So that a range of users with no events gets its file too.
        empty = job | "List ranges" >> beam.Create((part, _no_events()) for part in range(parts))
        _ = (
            (events, empty)
            | "Join" >> beam.Flatten()
            | "Group by range" >> beam.GroupByKey()
            | "Recommend"
            >> beam.ParDo(_Recommend(dataset, version, k, users_per_file, format, unfinished))
        )

    root = files.join(to, "")
    files.remove(*(p for p in files.listing(to) if _OURS.fullmatch(p.removeprefix(root))))
    paths = [files.join(to, name) for name in names]
    files.rename(unfinished, paths)
    say(f"Wrote each user's top {k:,} to {to}.")
    return paths


def _no_events() -> _Events:
    return _Events(-1, np.zeros(0, np.int64), *np.zeros((3, 0), np.int32))


def _by_range(
    numbered: tuple[int, Stored], store: Store, users_per_file: int, has_types: bool
) -> Iterator[tuple[int, _Events]]:
    number, file = numbered
    events = store.read(file, ["time", "user", "item", "label", *["event"] * has_types])
    time, user, item, label, *types = (column.to_numpy() for column in events.columns)
    event = types[0] if types else np.zeros(len(item), np.int8)
    positives = np.flatnonzero(label & (user >= 0))
    for part, rows in groups(user[positives] // users_per_file):
        rows = positives[rows]
        yield part, _Events(number, time[rows], user[rows], item[rows], event[rows])


class _Loaded:
    """What a worker's threads share."""

    def __init__(self, dataset: Dataset, version: str) -> None:
        with versions.on_local_disk(version) as folder:
            self.model = Served(folder)
        self.catalogue = read_table(files.join(version, versions.ITEMS))
        self.users, self.items = dataset.ids("users"), dataset.ids("items")


class _Recommend(beam.DoFn):
    def __init__(
        self,
        dataset: Dataset,
        version: str,
        k: int,
        users_per_file: int,
        format: Format,
        paths: list[str],
    ) -> None:
        self.dataset, self.version, self.k = dataset, version, k
        self.users_per_file, self.format, self.paths = users_per_file, format, paths
        self.shared = Shared()

    def setup(self) -> None:
        self.loaded = self.shared.acquire(lambda: _Loaded(self.dataset, self.version))

    def process(self, group: tuple[int, Iterable[_Events]]) -> None:
        part, events = group
        _, *columns = zip(*sorted(events, key=lambda some: some.number), strict=True)
        time, user, item, event = map(np.concatenate, columns)
        order = np.argsort(time, kind="stable")
        order = order[stable_order(user[order])]

        first = part * self.users_per_file
        ids = self.loaded.users[first : first + self.users_per_file].to_numpy(zero_copy_only=False)
        splits = np.searchsorted(user[order], first + np.arange(len(ids) + 1))
        present = ids != ""  # An erased user's id is empty.
        table = self._recommend(
            ids[present], splits[:-1][present], splits[1:][present], item[order], event[order]
        )
        with files.writing(self.paths[part]) as file:
            if self.format == "csv":
                write_csv(file, [table])
            else:
                pq.write_table(table, file, use_dictionary=["user", "rank"], write_statistics=False)

    def _recommend(
        self,
        users: np.ndarray,
        starts: np.ndarray,
        stops: np.ndarray,
        items: np.ndarray,
        events: np.ndarray,
    ) -> pa.Table:
        starts = np.maximum(starts, stops - MAX_WIDTH)
        found, scores, owners = [], [np.zeros(0, np.float32)], [np.zeros(0, np.int64)]
        for rows in _calls(stops - starts, self.k):
            splits, positions = windows(starts[rows], stops[rows])
            history = as_ids(self.loaded.items, padded(splits, items[positions]))
            request = {"user_id": users[rows], "history": history, "k": np.full(len(rows), self.k)}
            if types := self.dataset.event_types:
                request["history_events"] = as_ids(
                    pa.array(types), padded(splits, events[positions])
                )
            answer = self.loaded.model.call("recommend_filtered", request)
            found.append(pa.array(answer["item_ids"].ravel(), pa.binary()).view(pa.string()))
            scores.append(answer["scores"].ravel())
            owners.append(rows)

        item, owner = whole(pa.chunked_array(found, pa.string())), np.concatenate(owners)
        places = positions_in(item, whole(self.loaded.catalogue["id"]))
        table = pa.table(
            {
                "user": pa.array(users, pa.string()).take(np.repeat(owner, self.k)),
                "rank": np.tile(np.arange(1, self.k + 1, dtype=np.int32), len(owner)),
                "item": item,
                "score": np.concatenate(scores),
                "title": self.loaded.catalogue["title"].take(pa.array(places, mask=places < 0)),
            }
        )
        return table.filter(places >= 0)


def _calls(lengths: np.ndarray, k: int) -> Iterator[np.ndarray]:
    """Groups users whose pasts are about as long, so that little of a request is padding."""
    for power, rows in groups(np.frexp(lengths)[1]):
        size = max(1, CELLS_PER_CALL // (2**power + k))
        yield from np.array_split(rows, -(-len(rows) // size))
