"""Events go to their user's worker, which builds histories, and then to their day's."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Any

import apache_beam as beam
import numpy as np
import pyarrow as pa

from pipeline.entities import Grown, Mentions
from pipeline.plan import Layout
from pipeline.spans import write_span
from pipeline.work import Work
from transforms.arrays import groups, positions_in, run_starts, whole
from transforms.hashing import hash_column, mix
from transforms.histories import Histories, point_in_time
from transforms.holdout import Tail
from transforms.manifest import Span
from transforms.store import Stored

Task = list[tuple[str, Stored]]  # segments of the event store, each with its raw file's path

_PAST = ["user", "item", "time", "label"]
_DAY = np.uint64(86_400_000_000)


@dataclass(frozen=True)
class Part:
    """One bucket's events for one span."""

    bucket: int
    rows: pa.Table
    histories: Histories


def new_mentions(task: Task, work: Work, layout: Layout) -> Iterator[tuple[str, Mentions]]:
    rows = _load(task, work, layout, ["user", "item", "seed_item", "day"])
    yield "users", Mentions.of(rows["user"])
    yield "items", Mentions.of(rows["item"], rows["seed_item"])


def kept_mentions(span: Span, work: Work) -> tuple[str, Mentions]:
    rows = work.store.read(span.file, ["item", "seed_item"])
    items = np.concatenate([column.to_numpy() for column in rows.columns])
    return "items", Mentions.merge([Mentions(Mentions.of().ids, items[items >= 0])])


def kept_tail(span: Span, work: Work) -> Tail:
    return _tail(work.store.read(span.file, ["time", "label"]))


def _tail(rows: pa.Table) -> Tail:
    return Tail.of(rows["time"].to_numpy()[rows["label"].to_numpy()])


def new_by_user(
    task: Task, work: Work, layout: Layout, users: Grown, items: Grown
) -> Iterator[tuple[int, pa.Table]]:
    """The events of the days being built, in identity indices, by bucket."""
    rows = _load(task, work, layout, None)
    user_ids, item_ids = (whole(work.store.read(t.stored.file, ["id"])[0]) for t in (users, items))
    user = positions_in(rows["user"], user_ids)
    key = mix(rows["key"].to_numpy() ^ np.uint64(work.config.seed % 2**64))
    owner = np.where(user >= 0, _owner(user), key)
    session = hash_column(rows["session"])
    columns = {
        "user": user,
        "item": positions_in(rows["item"], item_ids),
        "seed_item": positions_in(rows["seed_item"], item_ids),
        "session": np.where(session != 0, session, owner).view(np.int64),
        "time": rows["time"] if work.config.log.time else (key % _DAY).view(np.int64),
        "key": key,
    }
    yield from _by_bucket(
        pa.table({n: rows[n] for n in rows.column_names} | columns), owner, layout
    )


def past_by_user(
    span: Span, work: Work, layout: Layout, users: Grown
) -> Iterator[tuple[int, pa.Table]]:
    """The earlier positives of the users who act in the days being built, by bucket."""
    if users.building.any():
        rows = work.store.read(span.file, _PAST)
        wanted = np.append(users.building, False)[rows["user"].to_numpy()]
        rows = rows.filter(wanted & rows["label"].to_numpy())
        yield from _by_bucket(rows, _owner(rows["user"].to_numpy()), layout)


def build_histories(
    bucket_tables: tuple[int, Iterable[pa.Table]], work: Work, layout: Layout
) -> Iterator[Any]:
    """Drops duplicates, gives each event its history, and sends it to its span."""
    bucket, tables = bucket_tables[0], list(bucket_tables[1])
    new = [table for table in tables if "key" in table.column_names]
    if not new:
        return
    rows = pa.concat_tables(new).combine_chunks()
    order = time_order(rows)
    is_first = run_starts(rows["key"].to_numpy()[order], rows["time"].to_numpy()[order])
    if not is_first.all():
        repeated = rows.select(["source", "user", "item", "time", "day"]).take(order[~is_first])
        repeated = repeated.set_column(0, "source", repeated["source"].cast(pa.string()))
        span = write_span(work, "index/duplicates", repeated, bucket)
        yield beam.pvalue.TaggedOutput("duplicates", span)
    rows = rows.drop_columns("source").take(order[is_first])

    # A user's events of one day come from one span in their stored order, which breaks ties.
    earlier = [table for table in tables if "key" not in table.column_names]
    past = pa.concat_tables([rows.select(_PAST)[:0], *earlier])
    past = past.take(np.argsort(past["time"].to_numpy(), kind="stable"))
    every = pa.concat_tables([past, rows.select(_PAST)])
    columns = (every[name].to_numpy() for name in _PAST)
    histories, repeat = point_in_time(*columns, length=work.config.data.history)  # type: ignore[misc]
    first = len(past)
    rows = rows.append_column("repeat", [repeat[first:]])
    yield beam.pvalue.TaggedOutput("tails", _tail(rows))

    day = np.searchsorted(layout.days, rows["day"].to_numpy())
    for number, at in groups(layout.spans[day] + bucket % layout.parts[day]):
        yield number, Part(bucket, rows.take(at), histories.take(first + at))


def time_order(rows: pa.Table) -> np.ndarray:
    """By time, and within an instant by seeded hash, so that the files' order tells nothing."""
    time, key = rows["time"].to_numpy(), rows["key"].to_numpy()
    order = np.argsort(key)
    return order[np.argsort(time[order], kind="stable")]


def _owner(user: np.ndarray) -> np.ndarray:
    return mix(user.astype(np.uint64))


def _by_bucket(rows: pa.Table, owner: np.ndarray, layout: Layout) -> Iterator[tuple[int, pa.Table]]:
    rows = rows.combine_chunks()
    for bucket, at in groups(owner % np.uint64(layout.buckets)):
        yield bucket, rows.take(at)


def _load(task: Task, work: Work, layout: Layout, columns: list[str] | None) -> pa.Table:
    tables = []
    for path, file in task:
        rows = work.store.read(file, columns)
        source = pa.DictionaryArray.from_arrays(np.zeros(len(rows), np.int32), [path])
        tables.append(rows.append_column("source", source))
    rows = pa.concat_tables(tables)
    day = rows["day"].to_numpy()
    wanted = (day >= layout.days[0]) & (day <= layout.days[-1])
    return rows if wanted.all() else rows.filter(wanted)
