import gzip
import uuid
from datetime import datetime
from decimal import Decimal

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from configs.config import Config
from configs.errors import UserError
from configs.sections.tables import Log, Table
from tests import ram
from transforms import reading
from transforms.reading.formats import lines, parquet, read_cells


def pairs(batch):
    return [(row["user"], row["item"]) for row in batch.rows.to_pylist()]


def reasons(batch):
    return [(row["row"], row["reason"], row["malformed"]) for row in batch.set_aside.to_pylist()]


def test_double_colons_without_a_header(read, save):
    path = save('# A comment\n\n1::"Heat" (1995)\n2::b: c\n3\n', "ratings.dat")
    batch = read(path, separator="::", columns=["user", "item"])
    assert pairs(batch) == [("1", '"Heat" (1995)'), ("2", "b: c")]
    assert [row for row, _, _ in reasons(batch)] == [5]
    with pytest.raises(UserError, match=r"(?s)no column 'user'.*`columns`.*`separator`"):
        read(path)


def test_ragged_rows_cost_only_themselves(read, save):
    batch = read(save("user,item\na,1\nb\nc,3\nd,4,x,y\n"))
    assert pairs(batch) == [("a", "1"), ("c", "3")]
    assert batch.set_aside.select(["row", "malformed", "text"]).to_pylist() == [
        {"row": 3, "malformed": True, "text": "b"},
        {"row": 5, "malformed": True, "text": "d,4,x,y"},
    ]


@pytest.mark.parametrize("block", [5, 1000])
def test_an_open_quote_swallows_no_rows(read, save, monkeypatch, block):
    monkeypatch.setattr(lines, "BLOCK", block)
    batch = read(save('user,item,note\na,1,"12 inch\nb,2,x\nc,3,"ok"\nd,4,5" nail\ne,5,"cut'))
    assert pairs(batch) == [("b", "2"), ("c", "3"), ("d", "4")]
    assert batch.set_aside["text"].to_pylist() == ['a,1,"12 inch', 'e,5,"cut']
    assert batch.set_aside["row"].to_pylist() == [2, 6]


def test_quotes_may_be_escaped_or_plain_text(read, save):
    assert pairs(read(save('user,item\na,"x\\"y, z"\n'), escape="\\")) == [("a", 'x"y, z')]
    assert pairs(read(save('user\titem\na\t"x" y\n'), quote="")) == [("a", '"x" y')]


def test_joined_files_repeat_their_header(read, save):
    batch = read(save("user,item\na,1\n\ufeffUser,Item\nb,2\n"))
    assert pairs(batch) == [("a", "1"), ("b", "2")]
    assert reasons(batch) == [(3, "repeated header", False)]


def test_a_folder_skips_what_is_no_data(read, save, tmp_path):
    for name in ["_SUCCESS", ".a.csv.crc", "README.md", "_temporary/0/a.csv", "~$a.csv"]:
        save("user,item\nwrong,1\n", f"[1] logs/{name}")
    save("user,item\na,1\n", "[1] logs/2024/a.csv")
    save("item,user\n2,b\n", "[1] logs/part-00000")
    save("user,item\n", "[1] logs/quiet.csv")
    save("", "[1] logs/empty.csv")
    assert pairs(read(tmp_path / "[1] logs")) == [("a", "1"), ("b", "2")]
    assert pairs(read(tmp_path / "*/2024/*.csv")) == [("a", "1")]
    assert pairs(read(tmp_path / "[1] logs/_temporary/0/a.csv")) == [("wrong", "1")]


def test_hive_folders_give_columns(read, tmp_path):
    table = pa.table({"user": ["a/b", None], "item": [1, 2], "day": ["2024-01-01", "2024-01-02"]})
    pq.write_to_dataset(table, tmp_path, partition_cols=["day", "user"])
    batch = read(tmp_path, time="day")
    assert pairs(batch) == [("a/b", "1")]
    assert batch.rows["time"].to_pylist() == [1_704_067_200_000_000]
    assert reasons(batch) == [(1, "no user", False)]


def test_parquet_splits_by_row_group(read, tmp_path, monkeypatch):
    monkeypatch.setattr(reading.formats, "PIECE_ROWS", 4)
    path = str(tmp_path / "log.parquet")
    pq.write_table(pa.table({"user": [*range(9), None], "item": range(10)}), path, 2)
    table = Table(path=path)
    found = reading.pieces(reading.list_files(table)[0], table)
    assert [piece.groups for piece in found] == [range(2), range(2, 4), range(4, 5)]
    assert pairs(read(path)) == [(str(n), str(n)) for n in range(9)]
    assert reasons(read(path)) == [(10, "no user", False)]


def test_nested_fields_have_dotted_names(read, save, tmp_path):
    identity = uuid.UUID(int=2**127 + 5)
    users = pa.array([identity.bytes], pa.uuid())
    table = pa.table({"user": users, "p": [{"sku": 7, "n": 1}], "odd": [[{"a": 1}]]})
    pq.write_table(table, tmp_path / "log.parquet")
    assert pairs(read(tmp_path / "log.parquet", item="p.sku")) == [(str(identity), "7")]
    assert parquet.names(str(tmp_path / "log.parquet"), None) == ["user", "p.sku", "p.n", "odd.a"]
    with pytest.raises(UserError, match=r"Column 'odd' of .* holds list<"):
        read(tmp_path / "log.parquet", item="odd")

    path = save('{"user": 1, "p": {"sku": 7}}\n\n{"user": 2\n{"p": {"sku": "x"}}\n', "log.jsonl")
    batch = read(path, item="p.sku")
    assert pairs(batch) == [("1", "7")]
    assert reasons(batch) == [
        (2, "blank", False),
        (3, "not a JSON object", True),
        (4, "no user", False),
    ]


def test_a_large_file_arrives_in_batches(save, monkeypatch):
    monkeypatch.setattr(lines, "BLOCK", 1000)
    path = save("user,item\n" + "a,1\n" * 1000)
    batches = reading.read_log(reading.Piece(path), Log(path=path, user="user", item="item"))
    sizes = [len(batch.rows) for batch in batches]
    assert sum(sizes) == 1000
    assert max(sizes) < 300


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("log.csv", b"", r"log\.csv is empty"),
        ("log.csv", b"\n\n", r"log\.csv has no rows"),
        ("log.csv", b"user,item\n", r"log\.csv has no rows"),
        ("log.csv", b"user,items\na,1\n", r"(?s)log\.csv has no column 'item'.*mean 'items'"),
        ("log.csv", b"user,item,item\na,1,2\n", "2 columns named 'item'"),
        ("log.csv", b"user,item\n,1\n", r"(?s)Every row.*row 2: no user"),
        ("log.csv", b"user,item\n" + b"a,1,2\n" * 200, r"(?s)200 of 200 rows.*row 2.*'a,1,2'"),
        ("log.csv", "user,item\né,1\n".encode("cp1252"), "not utf-8.*`encoding`"),
        ("log.csv", "user,item\na,1\n".encode("utf-16-le"), "not utf-8.*`encoding`"),
        ("log.csv.gz", gzip.compress(b"user,item\na,1\n" * 99)[:-12], r"Cannot read .*log\.csv"),
        ("log.csv.gz", gzip.compress(b"a" * 3 * lines.MAX_LINE), "a line of over"),
        ("log.parquet", b"user,item\na,1\n", r"Cannot read .*log\.parquet"),
        ("log.jsonl", b'{"a":' * 5000 + b"1" + b"}" * 5000, "too deeply"),
        ("log.xlsx", b"PK", "Cannot read the workbook"),
        ("log.avro", b"Obj", "save it as CSV"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_check_names_the_cause(save, name, content, message):
    log = {"path": save(content, name), "user": "user", "item": "item"}
    with pytest.raises(UserError, match=message):
        reading.check(Config.model_validate({"log": log, "output": "unused"}))


def test_a_missing_file_is_named(tmp_path):
    with pytest.raises(reading.NoFiles, match=r"no data file at .*gone\.csv"):
        reading.list_files(Table(path=str(tmp_path / "gone.csv")))


def test_files_may_be_on_another_file_system(read):
    def upload(name, content):
        with ram.Upload(f"ram://tables/log/{name}") as file:
            file.write(content)

    parquet_file = pa.BufferOutputStream()
    pq.write_table(pa.table({"user": ["b"], "item": [2]}), parquet_file)
    upload("1.csv.gz", gzip.compress(b"user;item\na;1\n"))
    upload("2.parquet", parquet_file.getvalue().to_pybytes())
    upload("_SUCCESS", b"done")
    assert pairs(read("ram://tables/log")) == [("a", "1"), ("b", "2")]
    assert pairs(read("ram://tables/log/*.gz")) == [("a", "1")]


def test_an_optional_column_is_absent_from_the_files_that_lack_it(save, tmp_path, monkeypatch):
    def found(path):
        stream = read_cells(reading.Piece(path), Table(path=path), ["user"], ["kind", "p.a"])
        return [{name: c.to_pylist() for name, c in cells.columns.items()} for cells in stream]

    monkeypatch.setattr(lines, "BLOCK", 5)
    pq.write_table(pa.table({"user": ["a"], "p": ['{"b": 1}']}), tmp_path / "old.parquet")
    assert found(str(tmp_path / "old.parquet")) == [{"user": ["a"]}]
    assert found(save("Sales,May\nuser,item\na,1\n")) == [{"user": ["a"]}]
    assert found(save("user,Kind\nb,buy\n")) == [{"user": ["b"], "kind": ["buy"]}]
    path = save('{"user": "a"}\n{"user": "b", "kind": "buy"}\n', "log.jsonl")
    assert found(path) == [{"user": ["a"]}, {"user": ["b"], "kind": ["buy"]}]
    path = save('user\tp\na\t{"b": 1}\nb\t{"a": 2}\n')
    assert found(path) == [{"user": ["a"]}, {"user": ["b"], "p.a": ["2"]}]


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("log.csv", "user,item,note\na,1,x\nb\0,2,x\nc,3,x\n"),
        ("log.csv", 'user,item,note\na,1,x\nb,2,"x\n\0y"\nc,3,x\n'),
        ("log.csv", "user,item\na,1\nb" + "\0" * 4096 + "\nc,3\n"),
        ("log.jsonl", '{"user":"a","item":1}\n\n{"user":"b\0","item":2}\n{"user":"c","item":3}'),
    ],
    ids=range(4),
)
def test_a_nul_byte_costs_only_its_row(read, save, name, content):
    batch = read(save(content, name))
    assert pairs(batch) == [("a", "1"), ("c", "3")]
    assert reasons(batch)[-1] == (3, "holds a NUL byte", True)


def test_int96_times_are_utc_instants(read, tmp_path):
    times = [datetime(2024, 1, 1), datetime(9999, 12, 1)]
    columns = {"user": ["a", "b"], "item": [1, 2], "at": times}
    columns["clicks"] = [[{"item": 1, "at": time}] for time in times]
    path = tmp_path / "log.parquet"
    pq.write_table(pa.table(columns), path, use_deprecated_int96_timestamps=True)
    for prefix in ("", "clicks."):
        batch = read(path, item=f"{prefix}item", time=f"{prefix}at", timezone="Asia/Tokyo")
        assert batch.rows["time"].to_pylist() == [1_704_067_200 * 10**6, 253_399_622_400 * 10**6]


def test_decimal_ids_are_whole_numbers(read, tmp_path):
    ids = pa.array([Decimal(0), Decimal(17), Decimal(10**20 + 1)], pa.decimal128(38, 9))
    pq.write_table(pa.table({"user": ids, "item": ids}), tmp_path / "log.parquet")
    assert pairs(read(tmp_path)) == [(str(n), str(n)) for n in (0, 17, 10**20 + 1)]


@pytest.mark.parametrize("kind", [pa.large_string(), pa.string_view(), pa.binary(), pa.json_()])
def test_json_is_read_in_every_type_of_text(read, tmp_path, kind):
    columns = {"user": ['"a"'], "p": ['{"sku": 7}'], "cart": ['["x", "y"]']}
    table = pa.table({name: pa.array(cells).cast(kind) for name, cells in columns.items()})
    table = table.append_column(
        "seen", pa.LargeListArray.from_arrays([0, 1], table["user"].chunk(0))
    )
    pq.write_table(table, tmp_path / "log.parquet")
    assert pairs(read(tmp_path, item="p.sku")) == [('"a"', "7")]
    assert pairs(read(tmp_path, item="cart")) == [('"a"', "x"), ('"a"', "y")]
    assert pairs(read(tmp_path, item="seen")) == [('"a"', '"a"')]


def test_a_map_column_does_not_stop_the_others(read, tmp_path):
    path, tags = (
        str(tmp_path / "log.parquet"),
        pa.array([[("a", 1)]], pa.map_(pa.string(), pa.int8())),
    )
    pq.write_table(pa.table({"user": ["a"], "item": [1], "tags": tags}), path)
    assert pairs(read(path)) == [("a", "1")]
    assert parquet.names(path, None) == ["user", "item"]
    with pytest.raises(UserError, match=r"Column 'tags' of .* holds map<"):
        read(path, item="tags")
