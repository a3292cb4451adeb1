"""Users and items: their identity indices, which only grow, and what their tables say of them."""

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from pipeline.checks.holding import catalogue_fault
from pipeline.events.shuffle import Chunk
from pipeline.events.work import Work, entity_tables
from pipeline.planning.spans import Summary
from transforms.arrays import positions_in, whole
from transforms.entities import BLANK, attribute_names
from transforms.reading import check_catalogue_match
from transforms.storage import migrations
from transforms.storage.events import Rejects
from transforms.storage.manifest import FittedFeatures, StoredEntities

_LEARNED = ["id", "released", "released_at", "values", "weights", "active"]


@dataclass(frozen=True)
class Grown:
    stored: StoredEntities
    fitted: FittedFeatures | None
    building: np.ndarray  # bool by identity: named in the days being built
    notes: list[str]
    held: str | None  # why the table that was read just now is not used


def distinct(columns: Iterable[pa.Array | pa.ChunkedArray]) -> pa.Array:
    chunks = [whole(column).cast(pa.large_string()) for column in columns]
    return pa.chunked_array(chunks, pa.large_string()).drop_null().unique()


def described(rows: pa.Table, bags: tuple[pa.Array, pa.Array] | None) -> pa.Table:
    """Rows of a table in the stored form. `bags` are their transformed features."""
    blank = BLANK.take(np.zeros(len(rows), np.int32))
    values, weights = bags or (blank["values"], blank["weights"])
    dates = [rows[name].fill_null(np.nan) for name in ("released", "released_at")]
    known = [rows["id"], rows["title"], *dates]
    stored = pa.table([*known, values, weights, np.ones(len(rows), bool)], schema=BLANK.schema)
    for name in attribute_names(rows):
        stored = stored.append_column(name, rows[name])
    return stored


def grow(
    named: pa.Array,
    work: Work,
    name: str,
    before: StoredEntities | None,
    keeps_details: bool,
    inputs: str,
    kept: Summary,
    listed: list[Chunk],
    rejects: list[Rejects],
    fitted: FittedFeatures | None,
) -> Grown:
    """Appends the new ids, in sorted order. `listed` is the table, where it was read just now.

    A row that leaves the table stays as it was, since histories still hold it.
    """
    table = entity_tables(work.config)[name]
    old = work.store.read(before.file) if before else BLANK[:0]
    old = migrations.items_table(old, fitted.features if fitted else {})
    fresh = pa.concat_tables(chunk.open() for chunk in listed) if listed else BLANK[:0]
    known, held = whole(old["id"]), None
    if name == "items" and listed and keeps_details and not work.accepts_catalogue:
        served = known.filter(whole(old["active"]))
        held = catalogue_fault(kept.recent_items, served, whole(fresh["id"]))
        listed, fresh = ([], BLANK[:0]) if held else (listed, fresh)
    if listed or not keeps_details:
        old = old.select(BLANK.column_names)  # Only items that are listed now have attributes.
    expires = name == "users" and work.config.data.retention_days
    if expires:  # Under retention, a user is known only while they have an event.
        with_events = distinct([named, known.take(kept.users.identity)])
        fresh = fresh.filter(positions_in(fresh["id"], with_events) >= 0)
    met = distinct([named, fresh["id"]])
    ids = pa.concat_arrays([known, met.filter(positions_in(met, known) < 0).sort()])

    origin = np.zeros(len(ids), np.int64)  # of each identity's row: blank, old or fresh
    origin[: len(old) * keeps_details] = 1 + np.arange(len(old) * keeps_details)
    origin[positions_in(fresh["id"], ids)] = 1 + len(old) + np.arange(len(fresh))
    building = np.zeros(len(ids), bool)
    building[positions_in(named, ids)] = True
    if name == "users":
        erased = work.blocklist.holds(ids)
        if expires:
            erased |= ~building & ~np.isin(np.arange(len(ids)), kept.users.identity)
        ids, origin[erased] = pc.if_else(erased, "", ids), 0
    rows = pa.concat_tables([BLANK, old, fresh], promote_options="default")
    rows = rows.take(origin).set_column(0, "id", ids)

    notes = []
    if name == "items":
        in_log = building.copy()
        in_log[kept.items.identity] = True
        active = origin > len(old) if listed else rows["active"].to_numpy() if table else in_log
        rows = rows.drop_columns("active").append_column("active", [active])
        notes = _compare_with_log(ids, active, in_log, table.path) if table else []
    file, content = work.store.write_with_digest(work.name(f"index/{name}"), rows)
    # A change of stock or title needs no training.
    digest = before.digest if before and _learns_the_same(old, rows) else content
    if before and not listed and digest == before.digest:
        content = before.content  # The same rows, written again, need not give the same bytes.
    stored = StoredEntities(file, digest, len(ids), inputs, next(iter(rejects), None), content)
    return Grown(stored, fitted, building, notes, held)


def _learns_the_same(old: pa.Table, new: pa.Table) -> bool:
    def same(a: pa.ChunkedArray, b: pa.ChunkedArray) -> bool:
        is_float = pa.types.is_floating(a.type)
        return np.array_equal(a, b, equal_nan=True) if is_float else a.equals(b)

    return all(same(old[name], new[name]) for name in _LEARNED)


def _compare_with_log(
    ids: pa.Array, listed: np.ndarray, in_log: np.ndarray, path: str
) -> list[str]:
    check_catalogue_match(ids.filter(in_log), ids.filter(listed), path)
    missing = int(np.sum(in_log & ~listed))
    note = f"Items of the log that are not in the catalogue, so not served: {missing:,}."
    return [note] if missing else []
