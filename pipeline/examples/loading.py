"""Stored events go, in identity indices, to the worker that holds their user's bucket."""

import math
from collections.abc import Iterator
from dataclasses import replace

import numpy as np
import pyarrow as pa

from pipeline.events.segments import Task, gathered, read_task
from pipeline.events.shuffle import Chunk, bounded, shuffling
from pipeline.events.work import Work
from pipeline.planning.plan import Layout, task_size
from pipeline.planning.spans import Summary
from pipeline.tables.entities import Grown, distinct
from transforms.arrays import groups, positions_in, whole
from transforms.hashing import hash_column, mix
from transforms.storage.manifest import Span

_BUSIER = 10  # how much longer an acting user's past is taken to be than the average user's
_EVENT_BYTES = 16  # about what a stored event takes


def past_columns(layout: Layout) -> list[str]:
    """What later histories need of an event."""
    return ["user", "item", "time", "label", *(["event"] if layout.event_types else [])]


def named_ids(task: Task, work: Work, layout: Layout) -> dict[str, pa.Array]:
    """By table: the ids in the days being built."""
    rows = _to_build(task, work, layout, ["user", "item", "seed_item", "day"])
    return {"users": distinct([rows["user"]]), "items": distinct([rows["item"], rows["seed_item"]])}


def with_buckets(layout: Layout, work: Work, users: Grown, kept: Summary) -> Layout:
    """Enough buckets for the new events and for their users' pasts."""
    acting = users.building[kept.users.identity].mean() if len(kept.users.identity) else 0
    rows = layout.new_rows + int(layout.kept_rows * min(_BUSIER * acting, 1))
    buckets = math.ceil(rows / task_size(rows, work.config.data.task_events))
    return replace(layout, buckets=max(buckets, layout.parts.max(initial=1)))


def new_by_user(
    task: Task, work: Work, layout: Layout, users: Grown, items: Grown
) -> list[tuple[int, Chunk]]:
    """The events of the days being built."""
    rows = _to_build(task, work, layout, None)
    user_ids, item_ids = (whole(work.store.read(t.stored.file, ["id"])[0]) for t in (users, items))
    user = positions_in(rows["user"], user_ids)
    key = mix(rows["key"].to_numpy() ^ np.uint64(work.config.seed))
    owner = np.where(user >= 0, _owner(user), key)
    session = hash_column(rows["session"])
    columns = dict(zip(rows.column_names, rows.columns, strict=True)) | {
        "user": user,
        "item": positions_in(rows["item"], item_ids),
        "seed_item": positions_in(rows["seed_item"], item_ids),
        "session": np.where(session != 0, session, owner).view(np.int64),
        "key": key,
    }
    if layout.event_types:
        columns["event"] = positions_in(rows["event"], pa.array(layout.event_types))
    return _by_bucket(pa.table(columns), owner, work, layout, [part.file for *_, part in task])


def past_tasks(
    kept: Summary, spans: list[Span], layout: Layout, users: Grown
) -> Iterator[list[Span]]:
    """The spans that may hold the past of a user who acts now, in groups of a useful size."""
    needed = kept.users.spans_of(np.flatnonzero(users.building), sorted(spans, key=Span.order))
    return gathered(needed, _EVENT_BYTES * layout.task_events, lambda span: span.file.size)


def past_by_user(
    spans: list[Span], work: Work, layout: Layout, users: Grown
) -> list[tuple[int, Chunk]]:
    """The earlier positives of the users who act in the days being built."""
    tables, acts = [], np.append(users.building, False)
    for span in spans:
        rows = work.store.read(span.file, past_columns(layout))
        tables.append(rows.filter(acts[rows["user"].to_numpy()] & rows["label"].to_numpy()))
    rows = pa.concat_tables(tables)
    return _by_bucket(rows, _owner(rows["user"].to_numpy()), work, layout, spans)


def _to_build(task: Task, work: Work, layout: Layout, columns: list[str] | None) -> pa.Table:
    days = layout.days.tolist()
    if layout.last_time is None:
        return read_task(task, work, days, columns)
    rows = read_task(task, work, days, columns and [*columns, "time"])
    return rows.filter(rows["time"].to_numpy() <= layout.last_time)


def _owner(user: np.ndarray) -> np.ndarray:
    return mix(user.astype(np.uint64))


def _by_bucket(
    rows: pa.Table, owner: np.ndarray, work: Work, layout: Layout, identity: object
) -> list[tuple[int, Chunk]]:
    rows, buckets = rows.combine_chunks(), owner % np.uint64(layout.buckets)
    with shuffling(work, identity) as pack:
        return [
            (bucket, pack(rows.take(some)))
            for bucket, at in groups(buckets)
            for some in bounded(at, rows.nbytes / len(rows))
        ]
