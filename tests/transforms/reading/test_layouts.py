"""Lists, several user columns, stray quotes, workbooks, arrays and archives."""

import gzip
import io
import json
import zipfile

import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from configs.config import Config
from configs.errors import UserError
from transforms import reading
from transforms.reading.formats import json_lines, lines

SESSIONS = [
    {"user": "a", "events": [{"sku": 1, "at": 10, "kind": "view"}, {"sku": 2, "at": 20}]},
    {"user": "b", "events": []},
    {"user": "c", "events": [{"at": 30}, {"sku": 3, "at": 40, "kind": "buy"}]},
]


def cells(batch, *names):
    return [tuple(row.values()) for row in batch.rows.select(names).to_pylist()]


def reasons(batch):
    return [(row["row"], row["reason"]) for row in batch.set_aside.to_pylist()]


def zipped(members):
    content = io.BytesIO()
    with zipfile.ZipFile(content, "w", zipfile.ZIP_DEFLATED) as archive:
        for name, member in members.items():
            archive.writestr(name, member)
    return content.getvalue()


def parquet(rows):
    sink = pa.BufferOutputStream()
    pq.write_table(pa.Table.from_pylist(rows), sink)
    return sink.getvalue().to_pybytes()


def workbook(**sheets):
    """The least that makes an .xlsx file."""

    def cell(value):
        if isinstance(value, str):
            return f'<c t="inlineStr"><is><t>{value}</t></is></c>'
        return f"<c><v>{value}</v></c>"

    listed = "".join(f'<sheet name="{n}" sheetId="1" r:id="{n}"/>' for n in sheets)
    office = "http://schemas.openxmlformats.org/officeDocument/2006/relationships"

    def links(kind, targets):
        each = (f'<Relationship Id="{n}" Type="{office}/{kind}" Target="{t}"/>' for n, t in targets)
        return f"<Relationships>{''.join(each)}</Relationships>"

    members = {
        "[Content_Types].xml": "<Types/>",
        "_rels/.rels": links("officeDocument", [("book", "xl/workbook.xml")]),
        "xl/workbook.xml": f'<workbook xmlns:r="{office}"><sheets>{listed}</sheets></workbook>',
        "xl/_rels/workbook.xml.rels": links(
            "worksheet", [(n, f"worksheets/{n}.xml") for n in sheets]
        ),
    }
    for name, rows in sheets.items():
        data = "".join(f"<row>{''.join(map(cell, row))}</row>" for row in rows)
        members[f"xl/worksheets/{name}.xml"] = (
            f"<worksheet><sheetData>{data}</sheetData></worksheet>"
        )
    return zipped(members)


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("log.jsonl", "\n".join(map(json.dumps, SESSIONS))),
        ("log.json", json.dumps(SESSIONS, indent=2)),
        ("log.parquet", parquet(SESSIONS)),
        (
            "log.csv",
            pd.DataFrame(SESSIONS).assign(events=lambda f: f.events.map(json.dumps)).to_csv(),
        ),
    ],
    ids=lambda value: value[:12],
)
def test_a_list_of_records_gives_one_event_an_element(read, save, name, content):
    path = save(content, name)
    fields = {"time": "events.at", "event": "events.kind", "time_format": "microseconds"}
    batch = read(path, item="events.sku", **fields)
    assert cells(batch, "user", "item", "time", "event") == [
        ("a", "1", 10, "view"),
        ("a", "2", 20, ""),
        ("c", "3", 40, "buy"),
    ]
    assert [reason for _, reason in reasons(batch)] == ["no item"] * 2
    assert cells(read(path, item="events.sku", where="events.kind == buy"), "item") == [("3",)]
    with pytest.raises(UserError, match=r"Did you mean 'events\.sku'"):
        read(path, item="events.skus")
    with pytest.raises(UserError, match=r"(its|their) fields"):
        read(path, item="events")


def test_plain_lists_run_side_by_side_and_context_stays_whole(read, save):
    rows = [
        {"user": "a", "item": ["x", "y"], "n": [1, 2], "tags": ["p", "q"]},
        {"user": "b", "item": ["x", "y"], "n": [1, 2, 3], "tags": []},
    ]
    saved = [save(parquet(rows), "log.parquet"), save(pd.DataFrame(rows).to_csv())]
    for path in saved:
        batch = read(path, reward="n", context={"tags": {"type": "multi_hot"}})
        assert cells(batch, "item", "reward", "context.tags") == [
            ("x", 1, ["p", "q"]),
            ("y", 2, ["p", "q"]),
        ]
        assert [reason for _, reason in reasons(batch)] == ["n has not one entry for each of item"]


def test_brackets_alone_make_no_list(read, save):
    batch = read(save('user,item\na,[unknown]\nb,"[7, 8]"\nc,9\n'))
    assert cells(batch, "user", "item") == [("a", "[unknown]"), ("b", "7"), ("b", "8"), ("c", "9")]


def test_the_first_user_column_that_is_filled_counts(read, save):
    path = save("user,cookie,item\nann,1.2E+18,x\n,c2,x\nNULL,c3,x\n,\\N,x\n")
    batch = read(path, user=["user", "cookie"])
    assert batch.rows["user"].to_pylist() == ["ann", "c2", "c3"]
    assert reasons(batch) == [(5, "no user")]


@pytest.mark.parametrize("separator", ["\t", ","])
@pytest.mark.parametrize("block", [9, 1000])
def test_two_stray_quotes_swallow_no_rows(read, save, monkeypatch, separator, block):
    monkeypatch.setattr(lines, "BLOCK", block)
    rows = 'user|item|note\na|1|"Blue\nb|2|x\nc|3|mix 12"\nd|4|"Soft, warm\nred, green, blue"\n'
    batch = read(save(rows.replace("|", separator)))
    assert cells(batch, "item") == [("2",), ("3",), ("4",)]
    [(row, reason)] = reasons(batch)
    assert row == 2 and "swallow" in reason


def test_a_workbook_gives_every_sheet_with_the_same_header(read, save):
    content = workbook(
        Notes=[["Exported on Monday"]],
        May=[["Sales"], ["User", "Item"], [17850, "007"], ["b", 1.5e18]],
        June=[["Item", "User"], [3, "c"]],
        Returns=[["User", "Item", "Why"], ["d", 4, "torn"]],
    )
    batch = read(save(content, "log.xlsm"))
    assert cells(batch, "user", "item") == [("17850", "007"), ("c", "3")]
    assert [row for row, reason in reasons(batch) if "lost digits" in reason] == [4]
    assert cells(read(save(content, "log.xlsx"), sheet="Returns"), "item") == [("4",)]
    with pytest.raises(UserError, match=r"no sheet 'July'.*May"):
        read(save(content, "log.xlsx"), sheet="July")


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("log.csv", gzip.compress(b"user,item\na,1\n")),
        ("log.csv.gz", b"user,item\na,1\n"),
        ("log.zip", zipped({"README.txt": "hi", "__MACOSX/._a": "x", "a/b.csv": "user,item\na,1"})),
        ("log.zip", zipped({"b.json": '[{"user": "a", "item": 1}]'})),
        ("log.zip", zipped({"b.parquet": parquet([{"user": "a", "item": 1}])})),
        ("log.zip", zipped({"b.xlsx": workbook(One=[["user", "item"], ["a", 1]])})),
    ],
    ids=range(6),
)
def test_packed_files_are_read(read, save, name, content):
    assert cells(read(save(content, name)), "user", "item") == [("a", "1")]


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("log.zip", zipped({"a.csv": "x", "b.csv": "y"}), r"2 data files \['a.csv', 'b.csv'\]"),
        ("log.zip", zipped({"a.csv": "user,item\n" * 99})[:-30], "Cannot read .*whole"),
        ("log.csv", workbook(One=[["user"]]), "Excel workbook. Set `format: excel`"),
        ("log.csv", parquet([{"user": 1}]), "is Parquet"),
        ("log.db", b"SQLite format 3\0", "binary format"),
        ("log.json", "\n{'user': 1}\n", r"(?s)line 2 is not a JSON object: .*user.*Python"),
        ("log.json", '[{"user": 1},\n{"user"', "starts as a JSON array.*line 2"),
        ("log.json", "[" + "1," * 2000, "JSON array of over"),
    ],
    ids=range(8),
)
def test_a_refusal_names_the_true_cause(read, save, monkeypatch, name, content, message):
    monkeypatch.setattr(json_lines, "MAX_ARRAY", 2000)
    with pytest.raises(UserError, match=f"(?s){message}"):
        read(save(content, name))


@pytest.mark.parametrize("cell", ["[0.5, -2]", "[ 5e-01\n -2. ]", "0.5|-2", "0.5 -2", "{0.5,-2}"])
def test_vectors_are_read_however_they_are_written(catalogue, cell):
    content = f'id,v\na,"{cell}"\nb,\nc,[]\nd,1|x\ne,1|2|3\nf,1|2\n'
    batch = catalogue(content, features={"v": {"type": "vector"}}, max_malformed=0.5)
    assert batch.rows["feature.v"].to_pylist() == [[0.5, -2], None, None, [1, 2]]
    assert reasons(batch) == [(5, "v is not a list of numbers"), (6, "v has not 2 numbers")]


def test_vectors_are_read_from_list_columns(catalogue):
    rows = [{"id": "a", "v": [0.5, 1]}, {"id": "b", "v": None}, {"id": "a", "v": [2, 3]}]
    for name, content in {"i.parquet": parquet(rows), "i.json": json.dumps(rows)}.items():
        batch = catalogue(content, name, features={"v": {"type": "vector"}})
        assert batch.rows["feature.v"].to_pylist() == [[2, 3], None]


def test_a_log_in_which_no_item_recurs_is_refused_unless_items_have_features():
    settings = {"log": {"path": "log", "user": "user", "item": "row"}, "output": "out"}
    reading.check_items_recur(100, 80, Config(**settings))
    with pytest.raises(UserError, match=r"'row'\. Hardly any item recurs"):
        reading.check_items_recur(100, 98, Config(**settings))
    items = {"path": "items", "id": "id", "features": {"title": {"type": "text"}}}
    reading.check_items_recur(100, 98, Config(**settings, items=items))
