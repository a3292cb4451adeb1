"""Stored events go, in identity indices, to the worker that holds their user's bucket."""

from collections.abc import Iterator

import numpy as np
import pyarrow as pa

from pipeline.examples.shuffle import Chunk, spilling
from pipeline.preprocess.plan import Layout, Task
from pipeline.preprocess.work import Work
from pipeline.tables.entities import Grown, distinct
from transforms.arrays import groups, positions_in, whole
from transforms.hashing import hash_column, mix
from transforms.storage.manifest import Span

_DAY = np.uint64(86_400_000_000)


def past_columns(layout: Layout) -> list[str]:
    """What later histories need of an event."""
    return ["user", "item", "time", "label", *(["event"] if layout.event_types else [])]


def named_ids(task: Task, work: Work, layout: Layout) -> dict[str, pa.Array]:
    """By table: the ids in the days being built."""
    rows = _load(task, work, layout, ["user", "item", "seed_item", "day"])
    return {"users": distinct([rows["user"]]), "items": distinct([rows["item"], rows["seed_item"]])}


def new_by_user(
    task: Task, work: Work, layout: Layout, users: Grown, items: Grown
) -> list[tuple[int, Chunk]]:
    """The events of the days being built."""
    rows = _load(task, work, layout, None)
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
        "time": rows["time"] if work.config.log.time else (key % _DAY).view(np.int64),
        "key": key,
    }
    if layout.event_types:
        columns["event"] = positions_in(rows["event"].fill_null(""), pa.array(layout.event_types))
    return _by_bucket(pa.table(columns), owner, work, layout, task)


def past_by_user(
    span: Span, work: Work, layout: Layout, users: Grown
) -> Iterator[tuple[int, Chunk]]:
    """The earlier positives of the users who act in the days being built."""
    if users.building.any():
        rows = work.store.read(span.file, past_columns(layout))
        wanted = np.append(users.building, False)[rows["user"].to_numpy()]
        rows = rows.filter(wanted & rows["label"].to_numpy())
        yield from _by_bucket(rows, _owner(rows["user"].to_numpy()), work, layout, span)


def _owner(user: np.ndarray) -> np.ndarray:
    return mix(user.astype(np.uint64))


def _by_bucket(
    rows: pa.Table, owner: np.ndarray, work: Work, layout: Layout, identity: object
) -> list[tuple[int, Chunk]]:
    rows, buckets = rows.combine_chunks(), owner % np.uint64(layout.buckets)
    with spilling(work, identity) as pack:
        return [(bucket, pack(rows.take(at))) for bucket, at in groups(buckets)]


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
