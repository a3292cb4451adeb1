"""However a table's files are rewritten, the events in use are its live rows."""

import base64
import json
import struct
import sys
import uuid
from unittest import mock

import deltalake
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from configs.errors import UserError
from configs.sections.tables import Items, Table
from pipeline.preprocess import decisions
from transforms import reading
from transforms.reading import delta


def as_table(events):
    return pa.Table.from_pylist([event._asdict() for event in events])


def rows_in(shop, dataset):
    rows = shop.examples(dataset)
    return sorted((e["user"], e["item"], e["time"] // 10**6, e["label"]) for e in rows)


def commit(root, *actions):
    version = deltalake.DeltaTable(root).version() + 1
    (root / f"_delta_log/{version:020}.json").write_text("\n".join(map(json.dumps, actions)))


def delete_by_vector(root, rows):
    """As Spark does and deltalake cannot: a roaring bitmap in Z85, on the table's first file."""
    lines = (root / f"_delta_log/{0:020}.json").read_text().splitlines()
    [file] = [action["add"] for action in map(json.loads, lines) if "add" in action]
    layout = f"<IQIIIHHI{len(rows)}H"
    bitmap = struct.pack(layout, 1681511377, 1, 0, 12346, 1, 0, len(rows) - 1, 16, *rows)
    letters = b"abcdefghijklmnopqrstuvwxyz"
    base85 = b"0123456789" + letters.upper() + letters + b"!#$%&()*+-;<=>?@^_`{|}~"
    z85 = b"0123456789" + letters + letters.upper() + b".-:+=^!/*?&<>()[]{}@%$#"
    text = base64.b85encode(bitmap, pad=True).translate(bytes.maketrans(base85, z85)).decode()
    vector = {"storageType": "i", "pathOrInlineDv": text}
    vector |= {"sizeInBytes": len(bitmap), "cardinality": len(rows)}
    removal = {"path": file["path"], "dataChange": True}
    commit(root, {"remove": removal}, {"add": file | {"deletionVector": vector}})


def test_a_delta_table_gives_its_live_rows_through_every_rewrite(shop):
    first, second = shop.day(0), shop.day(1)
    events = [*first, *second, first[0]]  # A repeat, in another file than its twin.
    for batch in (first, [*second, first[0]]):
        deltalake.write_deltalake(shop.log, as_table(batch), mode="append")
    assert rows_in(shop, shop.run(exclude_seen=False)) == sorted(events)

    table = deltalake.DeltaTable(shop.log)
    table.optimize.compact()
    decisions.withdraw(shop.config(exclude_seen=False), where=["user = nobody"])  # Reads no file.
    manifest = shop.run(exclude_seen=False).manifest
    assert (manifest.rows_read, manifest.rows_used, manifest.days_built) == (len(events),) * 2 + (
        0,
    )

    table.delete(f"user = '{first[0].user}' OR time < {first[10].time}")
    table.update({"item": "'renamed'"}, predicate="item = 'i3'")
    table.vacuum(0, dry_run=False, enforce_retention_duration=False)
    live = sorted(tuple(row.values()) for row in pa.table(table.scan()).to_pylist())
    dataset = shop.run(exclude_seen=False)
    assert rows_in(shop, dataset) == live
    gone = sum(event not in live for event in events)
    assert dataset.manifest.superseded == dataset.manifest.rows_set_aside["superseded"] == gone


def test_an_output_that_read_dead_files_comes_right(shop):
    events = shop.day(0) + shop.day(1)
    deltalake.write_deltalake(shop.log, as_table(events))
    deltalake.DeltaTable(shop.log).delete("user = 'u1'")
    with mock.patch.object(delta, "root_of", return_value=""):
        assert rows_in(shop, shop.run()) == sorted(events)
    shop.assert_holds(shop.run(), [event for event in events if event.user != "u1"])


def test_a_deletion_vector_takes_rows_out(shop):
    shop.log, events = shop.folder / "a table", shop.day(0)
    settings = {"delta.enableDeletionVectors": "true"}
    deltalake.write_deltalake(shop.log, as_table(events), configuration=settings)
    shop.run()
    delete_by_vector(shop.log, [0, 1, 7])
    dataset = shop.run()
    shop.assert_holds(dataset, events[2:7] + events[8:])
    assert (dataset.manifest.rows_read, dataset.manifest.superseded) == (len(events), 3)


def test_a_folder_that_spark_overwrites_counts_as_one_file(shop):
    def overwrite(events, parts):
        for path in shop.log.iterdir():
            path.unlink()
        job = uuid.UUID(int=parts)
        for part in range(parts):
            path = shop.log / f"part-{part:05}-{job}-c000.snappy.parquet"
            pq.write_table(as_table(events[part::parts]), path)
        return shop.run(exclude_seen=False)

    days = [shop.day(number, 80) for number in range(3)]
    days[1].insert(0, days[1][0])
    overwrite(days[0] + days[1], parts=1)
    kept = [event for event in days[1] if event != days[1][40]]
    dataset = overwrite(kept + days[2], parts=2)  # The first day has rolled off.
    assert rows_in(shop, dataset) == sorted(days[0] + kept + days[2])
    assert dataset.manifest.rows_read == sum(map(len, days))

    others = [event._replace(user=f"x{event.user}") for event in days[2][:9]]
    assert rows_in(shop, overwrite(others, parts=3)) == sorted(days[0] + kept + days[2] + others)


def test_a_catalogue_has_its_live_rows_and_every_column(tmp_path):
    root = tmp_path / "items"
    old = pa.table({"id": [1, 2, 3], "title": ["old", "b", "c"], "shop": ["a/b %", "x", None]})
    deltalake.write_deltalake(root, old, partition_by=["shop"])
    deltalake.DeltaTable(root).update({"title": "'new'"}, predicate="id = 1")
    deltalake.DeltaTable(root).delete("id = 2")
    new = pa.table({"id": [4], "title": ["d"], "shop": ["x"], "kind": ["tea"]})
    deltalake.write_deltalake(root, new, mode="append", schema_mode="merge")

    def rows(path):
        found = reading.read_text_columns(Table(path=str(path)), ["id", "title", "shop", "kind"])
        return [tuple(row.values()) for row in found.sort_by("id").to_pylist()]

    live = [("1", "new", "a/b %", None), ("3", "c", None, None), ("4", "d", "x", "tea")]
    assert rows(root) == rows(root / "*/*.parquet") == rows(tmp_path) == live
    assert rows(root / "shop=x") == live[2:]
    assert len(reading.read_entities(Items(path=str(root), id="id")).rows) == 3


@pytest.mark.parametrize(
    ("marker", "message"),
    [
        ("metadata/00001-6f1c.metadata.json", "is an Iceberg table"),
        (".hoodie/hoodie.properties", "is a Hudi table"),
        (f"_delta_log/{0:020}.json", "Cannot read the Delta table"),
    ],
)
@pytest.mark.parametrize("inside", ["", "data/day=1/*.parquet"])
def test_other_table_formats_are_refused_by_name(tmp_path, marker, message, inside):
    for name in (marker, "data/day=1/a.parquet"):
        (tmp_path / name).parent.mkdir(parents=True)
        (tmp_path / name).write_text("{")
    with pytest.raises(UserError, match=message):
        reading.list_files(Table(path=str(tmp_path / inside)))


def test_a_delta_table_that_cannot_be_read_says_why(tmp_path):
    def listed(name):
        return reading.list_files(Table(path=str(tmp_path / name)))

    rows, mapped = pa.table({"a": [1]}), {"delta.columnMapping.mode": "name"}
    deltalake.write_deltalake(tmp_path / "mapped", rows, configuration=mapped)
    with pytest.raises(UserError, match="uses column mapping"):
        listed("mapped")
    for _ in range(2):
        deltalake.write_deltalake(tmp_path / "plain", rows, mode="append")
    missing = mock.patch.dict(sys.modules, deltalake=None)
    with missing, pytest.raises(UserError, match=r"pip install 'towerline\[delta\]'"):
        listed("plain")
    next(tmp_path.glob("plain/*.parquet")).unlink()
    with pytest.raises(UserError, match="names files that are not in its folder"):
        listed("plain")
