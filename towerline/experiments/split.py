"""A data set cut in two: what a model may learn, and the later events on which it is scored."""

import datetime
import os
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from zoneinfo import ZoneInfo

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from configs.config import Config
from configs.errors import UserError
from configs.loading import absolute
from pipeline.events.blocklist import Blocklist
from pipeline.events.work import Work
from trainer.inputs.queries import Queries, held_out
from transforms import reading
from transforms.arrays import positions_in
from transforms.columns import Catalogue
from transforms.dataset import Dataset
from transforms.histories import point_in_time
from transforms.reading.guests import remembered
from transforms.runtime.progress import say

Cutoff = str | datetime.date | None
"""A date or a time, such as "2024-03-01" or "2024-03-01 14:00". It is in `log.timezone`."""
TestFile = str | os.PathLike[str] | None
"""A file, folder or pattern of events, with the columns of the log."""


@dataclass(frozen=True)
class Split:
    training: Dataset  # It ends at the cut-off.
    scored: Dataset  # It goes on with the test events, from which queries take their pasts.
    queries: Queries


def split(config: Config, cutoff: Cutoff = None, test: TestFile = None) -> Split:
    """Without a cut-off, it is the test file's first event, or else the usual hold-out's."""
    dataset = Dataset.open(config.output)
    since = None if cutoff is None else _microseconds(cutoff, config, dataset)
    later = None
    if test is not None:
        rows = _read(config, absolute(test), dataset)
        first = pc.min(rows["time"]).as_py()
        if since is not None and first < since:
            raise UserError(f"{test} has events before the cut-off {cutoff}. Move or omit that.")
        since = first if since is None else since
        later = _as_stored(rows, config, dataset.until(since))
    since = dataset.test_from if since is None else since
    training = dataset.until(since)
    scored = _Continued(training, later)
    limit = config.evaluate.queries
    queries = held_out(scored, since, None, config.exclude_seen, limit, config.seed)
    if not len(queries):
        raise UserError(
            "No event after the cut-off can be scored. The log runs from "
            f"{dataset.days[0].name} to {dataset.days[-1].name}, and a target must be in the "
            f"catalogue{' and new to its user' * config.exclude_seen}."
        )
    events = sum(day.examples for day in training.days)
    say(f"Training on {events:,} events, and scoring {len(queries):,} later ones.")
    return Split(training, scored, queries)


class _Continued(Dataset):
    """The events before a cut-off, followed by a test file's, or else by the log's own."""

    def __init__(self, training: Dataset, later: pa.Table | None) -> None:
        super().__init__(training.store.root, training.manifest)
        self._training, self._later = training, later
        self.days = training.days
        self.validation_from, self.test_from = training.validation_from, training.test_from

    def catalogue(self) -> Catalogue:
        return self._training.catalogue()

    def _tables(
        self, columns: Sequence[str], since: int | None, until: int | None, users: np.ndarray | None
    ) -> Iterator[pa.Table]:
        if self._later is None:
            yield from super()._tables(columns, since, until, users)
            return
        for table in self._training._tables(columns, since, until, users):
            yield table
        time = self._later["time"].to_numpy()
        wanted = (time >= (-np.inf if since is None else since)) & (time < (until or np.inf))
        if users is not None:
            wanted &= np.isin(self._later["user"].to_numpy(), users)
        yield self._later.filter(wanted).select(table.column_names).cast(table.schema)


def _microseconds(cutoff: str | datetime.date, config: Config, dataset: Dataset) -> int:
    if not dataset.timed:
        raise UserError("A cut-off needs `log.time`. Without it, bring a test file.")
    try:
        time = datetime.datetime.fromisoformat(str(cutoff))
    except ValueError:
        raise UserError(
            f"The cut-off {cutoff!r} is no date. Write it as 2024-03-01, or '2024-03-01 14:00'."
        ) from None
    time = time.replace(tzinfo=time.tzinfo or ZoneInfo(config.log.timezone))
    return round(time.timestamp() * 1e6)


def _read(config: Config, path: str, dataset: Dataset) -> pa.Table:
    """In order of time. Without times, every row follows the whole log."""
    guests = remembered(config.log, dataset.manifest.settings)
    log = config.log.model_copy(update={"path": path, "guests": guests})
    batches = [
        batch
        for file in reading.list_files(log)
        for piece in reading.pieces(file, log)
        for batch in reading.read_log(piece, log)
    ]
    rows = pa.concat_tables([reading.log_schema(log).empty_table(), *(b.rows for b in batches)])
    if unused := sum(len(batch.set_aside) for batch in batches):
        say(f"Set aside {unused:,} rows of {path}, as they would be in the log.")
    if not len(rows):
        raise UserError(f"{path} holds no event.")
    if not dataset.timed:
        times = np.full(len(rows), dataset.days[-1].last_time + 1)
        rows = rows.drop_columns("time").append_column("time", [times])
    return rows.sort_by("time")


def _as_stored(rows: pa.Table, config: Config, training: Dataset) -> pa.Table:
    """By identity. A user whom the data set lacks is a stranger, and such an item is left out."""
    items = training.ids("items")
    is_known = positions_in(rows["item"], items) >= 0
    if not is_known.all():
        say(f"{(~is_known).sum():,} test events are left out, as their items are unknown.")
    rows = rows.filter(is_known)
    user, item = (
        positions_in(rows["user"], training.ids("users")),
        positions_in(rows["item"], items),
    )
    columns = {name: rows[name] for name in ("time", "reward", "label")}
    columns |= {"user": user, "item": item, "seed_item": positions_in(rows["seed_item"], items)}
    columns |= {"session": user, "repeat": _repeats(training, user, item, rows)}
    if training.event_types:
        columns["event"] = positions_in(rows["event"], pa.array(training.event_types)).clip(0)
    if fitted := training.manifest.features.get("context"):
        from pipeline.tables.features import transformed

        bags = transformed(rows, Work(config, "", Blocklist(), {}), "context", fitted)
        columns |= dict(zip(("context_values", "context_weights"), bags, strict=True))
    return pa.table(columns)


def _repeats(training: Dataset, user: np.ndarray, item: np.ndarray, rows: pa.Table) -> np.ndarray:
    """Whether each row's user had its item in the log, or strictly earlier in the test file."""
    past = training.interactions(users=np.unique(user[user >= 0]))
    earlier = (past.user, past.item, past.time, past.label)
    later = (user, item, rows["time"].to_numpy(), rows["label"].to_numpy())
    users, items, times, labels = map(np.append, earlier, later)
    _, repeat = point_in_time(users, items, times, labels, length=1)
    return repeat[len(past.item) :]
