"""Bounded samples of the days to check, and of the accepted days before them."""

from collections.abc import Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from pipeline.checks.dates import RECENT_DAYS
from pipeline.checks.measures import Traffic
from pipeline.events.segments import Task, read_task
from pipeline.events.work import Work
from transforms.arrays import groups, whole
from transforms.entities import with_ids
from transforms.hashing import mix, numbered
from transforms.storage.manifest import Manifest

FEWEST_OF_A_DAY, MOST_OF_A_DAY, MOST_IN_ALL = 500, 20_000, 600_000  # events

_SAMPLE = pa.schema({"day": pa.int32(), "user": pa.large_string(), "item": pa.large_string()})


def rates(rows_by_day: dict[int, int], days_checked: int) -> dict[int, float]:
    """The share of each day's rows to sample."""
    most = np.clip(MOST_IN_ALL / (days_checked + RECENT_DAYS), FEWEST_OF_A_DAY, MOST_OF_A_DAY)
    return {day: min(most / rows, 1) for day, rows in rows_by_day.items()}


def of_task(task: Task, rate: dict[int, float], work: Work) -> pa.Table:
    """Rows are drawn by their content, so that all copies of one are drawn or none."""
    rows = read_task(task, work, list(rate), ["day", "user", "item", "key"])
    return rows.drop_columns("source").filter(_drawn(rows["key"].to_numpy(), rows["day"], rate))


def of_new_days(samples: Sequence[pa.Table], repeats_count: bool) -> pa.Table:
    """Without the rows that the data set will drop as duplicates."""
    if not samples:
        return _SAMPLE.empty_table()
    rows = pa.concat_tables(samples)
    key = rows["key"].to_numpy()
    key = numbered(key, rows["source_number"].to_numpy()) if repeats_count else key
    return rows.take(np.unique(key, return_index=True)[1]).select(_SAMPLE.names).cast(_SAMPLE)


def of_stored_days(base: Manifest, rate: dict[int, float], work: Work) -> pa.Table:
    parts = []
    for span in base.spans:
        if any(span.first_day <= day <= span.last_day for day in rate):
            rows = work.store.read(span.file, ["day", "user", "item"])
            parts.append(rows.filter(_drawn(np.arange(len(rows), dtype=np.uint64), rows[0], rate)))
    return with_ids(pa.concat_tables(parts), base, work.store) if parts else _SAMPLE.empty_table()


def as_traffic(rows: pa.Table, rate: dict[int, float]) -> tuple[pa.Array, list[Traffic]]:
    """The ids that occur, and each day in order."""
    encoded = pa.concat_arrays([whole(rows["user"]), whole(rows["item"])]).dictionary_encode()
    users, items = np.split(encoded.indices.fill_null(-1).to_numpy(), 2)
    days = groups(rows["day"].to_numpy())
    found = [Traffic(day, round(len(at) / rate[day]), users[at], items[at]) for day, at in days]
    return encoded.dictionary, found


def _drawn(keys: np.ndarray, day: pa.ChunkedArray, rate: dict[int, float]) -> np.ndarray:
    at = pc.index_in(day, pa.array(list(rate), day.type)).fill_null(-1).to_numpy()
    return mix(keys) / 2.0**64 < np.array([*rate.values(), 0])[at]
