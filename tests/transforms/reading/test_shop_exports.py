"""Times in two columns, baskets in one cell and placeholders for guests."""

import datetime as dt
import json
import tempfile

import deltalake
import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from pyarrow import csv

from configs.errors import UserError
from configs.sections.tables import Log
from transforms.reading import Piece, formats, read_log, sql
from transforms.reading.elements import basket_separator
from transforms.reading.guests import placeholders


def utc(text):
    return round(dt.datetime.fromisoformat(text).replace(tzinfo=dt.UTC).timestamp() * 1e6)


@pytest.mark.parametrize(
    "spelled",
    [
        "Tue Apr 03 18:00:09 +0000 2012",
        "Tue Apr 03 20:00:09 +0200 2012",
        "Tue Apr 03 2012 20:00:09 GMT+0200 (Central European Summer Time)",
        "Tue Apr 03 2012 14:00:09 GMT-0400 (EDT)",
        "Tue, 03 Apr 2012 18:00:09 GMT",
        "Tue, 3 Apr 2012 11:00:09 -0700 (PDT)",
        "Tue, 03 Apr 2012 14:00:09 EDT",
        "Tue Apr  3 18:00:09 2012",
        "Tue Apr  3 18:00:09 UTC 2012",
        "Tue Apr 03 20:00:09 CEST 2012",
        "Tue Apr 3 20:00:09 2012 +0200",
        "03/Apr/2012:11:00:09 -0700",
        "[03/Apr/2012:18:00:09 +0000]",
        "2012-04-03T20:00:09+02:00[Europe/Paris]",
        "2012-04-03 20:00:09 +0200 CEST",
        "April 3, 2012 at 6:00:09 PM",
    ],
)
def test_times_as_programs_spell_them(save, read, spelled):
    rows = read(save(f'user,item,at\nu,a,"{spelled}"\n'), time="at").rows
    assert rows["time"].to_pylist() == [utc("2012-04-03 18:00:09")]


@pytest.mark.parametrize(
    ("date", "clock", "time_format"),
    [
        ("2024-03-14", "09:05:00", None),
        ("14.03.2024", "9:05", None),
        ("3/14/2024", "9:05 AM", None),
        ("3/14/2024 12:00:00 AM", "1899-12-30 09:05:00", None),
        ("2024-03-14T00:00:00+09:00", "10:05:00+02:00", None),
        ("20240314", "090500", None),
        ("14/03/24", "09:05", "%d/%m/%y %H:%M"),
        ("14/03/24", "09:05:00", "%d/%m/%y"),
        (20240314, 905, "%Y%m%d %H%M"),
        (45365, 0.378472222, "spreadsheet"),
        (dt.date(2024, 3, 14), dt.time(9, 5), None),
        (dt.date(2024, 3, 14), dt.time(9, 5), "%d/%m/%Y %I:%M %p"),
        (dt.datetime(2024, 3, 14), dt.timedelta(hours=9, minutes=5), None),
        (dt.datetime(2024, 3, 14), dt.datetime(1900, 1, 1, 9, 5), None),
        (dt.datetime(2024, 3, 14, tzinfo=dt.UTC), "09:05", None),
        (dt.datetime(2024, 3, 13, 23, tzinfo=dt.UTC), "09:05", None),
    ],
)
def test_a_date_and_a_clock_make_one_time(tmp_path, read, date, clock, time_format):
    path = tmp_path / "log.parquet"
    columns = {"user": ["u"] * 3, "item": ["a"] * 3, "Date": [date, date, None]}
    pq.write_table(pa.table(columns | {"Time": [clock, None, clock]}), path)
    found = read(path, time=["Date", "Time"], time_format=time_format, timezone="Europe/Paris")
    assert found.rows["time"].to_pylist() == [utc("2024-03-14 08:05")]
    assert found.set_aside["malformed"].to_pylist() == [True, True]


def test_a_clock_is_the_wall_clock_on_the_day_that_it_changes(save, read):
    path = save("user,item,d,t\nu,a,31/03/2024,12:00\nu,b,30/03/2024,12:00\nu,c,31/03/2024,noon\n")
    settings = {"time_format": "%d/%m/%Y %H:%M", "timezone": "Europe/Paris"}
    found = read(path, time=["d", "t"], where="d >= 2024-03-31", **settings)
    assert found.rows["time"].to_pylist() == [utc("2024-03-31 10:00")]
    assert "d with t is not a time" in found.set_aside["reason"][1].as_py()


def test_a_basket_in_one_cell_is_an_event_for_each_item(save, read):
    path = save('user,item\nu,"Olive Oil, Plum Jam"\nv,Sea Salt\nw,"2× Cap, 1× Belt"\n')
    rows = read(path, item_separator=",").rows
    assert rows["item"].to_pylist() == ["Olive Oil", "Plum Jam", "Sea Salt", "Cap", "Belt"]
    assert rows["user"].to_pylist() == list("uuvww")
    assert len(read(path, item_separator="").rows) == 3


@pytest.mark.parametrize(
    ("cells", "separator"),
    [
        (["Jam, Oil", "Salt", "Oil, Salt, Jam"], ","),
        (["A|B", "B|C", "C|A"], "|"),
        (["Rye Bread; Oat Milk", "Oat Milk; Rye Bread"], ";"),
        (["17 4 9", "12", "33 80"], " "),
        (["S-1,S-2", "S-3", "S-4,S-5,S-6"], ","),
        (["Good, the Bad and the Ugly, The", "Matrix, The", "Few Good Men, A", "Heat"], None),
        (["Shirt, Red, M", "Shirt, Blue, L", "Cap, Red, L", "Cap"], None),
        (["Paris, Texas", "Texas", "Love, Actually", "Fly, The", "I, Robot", "Paris"], None),
        (["Home|Chairs", "Home|Lamps", "Garden|Chairs", "Home"], None),
        (["Toy Story", "Story", "Toy", "Love Toy"], None),
    ],
)
def test_baskets_are_told_from_titles(cells, separator):
    assert basket_separator(pa.array(cells)) == separator


def test_a_guest_falls_through_to_the_next_user_column(save, read):
    path = save("id,mail,item\n7,a@x.org,a\n0.0,b@x.org,a\nGuest,,a\n10,,a\n")
    found = read(path, user=["id", "mail"], guests=["0", "guest"])
    assert found.rows["user"].to_pylist() == ["7", "b@x.org", "10"]
    assert found.set_aside["reason"].to_pylist() == ["no user"]


@pytest.mark.parametrize("name", ["0", "-1", "NULL", "anonymous", "Guest", "99999", "(not set)"])
def test_a_placeholder_with_much_of_the_log_is_found(name):
    users = np.random.default_rng(0).integers(1, 26, 90).astype(str).tolist()
    assert placeholders(pa.array(users + [name] * 60)) == [name]
    assert placeholders(pa.array(users + ["7"] * 60)) == []
    assert placeholders(pa.array(users + [name] * 90 + ["bot"] * 80)) == [name]


@pytest.mark.parametrize(("people", "rows"), [(3, 6), (10, 12), (25, 150), (300, 5000)])
def test_a_real_user_0_is_no_placeholder(people, rows):
    for seed in range(50):
        rng = np.random.default_rng(seed)
        activity = rng.lognormal(0, 0.5, people)
        users = rng.choice(people, rows, p=activity / activity.sum())
        assert placeholders(pa.array(users.astype(str))) == []


def test_one_large_order_makes_no_placeholder_of_user_0():
    users = pa.array(["0"] * 30 + list("123456789"))
    hours = np.arange(39) * 3_600_000_000
    assert placeholders(users, pa.array(hours.clip(min=hours[29]))) == []
    assert placeholders(users, pa.array(hours)) == ["0"]


def test_a_user_with_many_addresses_is_a_placeholder():
    users = [str(n % 10) for n in range(100)]
    addresses = [f"{n}@x.org" if user == "0" else f"c{user}@x.org" for n, user in enumerate(users)]
    assert placeholders(pa.array(users), aliases=pa.array(addresses)) == ["0"]


def test_keys_that_change_no_row_leave_the_fingerprint_alone():
    log = {"path": "log.csv", "user": "u", "item": "i", "time": "t"}
    plain = Log(**log).row_settings()
    assert not {"guests", "item_separator", "fill_down"} & plain.keys()
    assert Log(**log | {"time": ["t"], "item_separator": ""}).row_settings() == plain
    assert Log(**log, guests=[]).row_settings() != plain


def test_a_file_from_before_a_column_has_its_default(save):
    path = save("id,item,day\n7,a,2024-03-14\n")
    context = {"tags": {"type": "multi_hot", "weights": "w"}, "v": {"type": "vector"}}
    context |= {"n": {"type": "numeric"}, "device": {"type": "categorical"}}
    added = {"label": "clicked", "event": "type", "session": "visit", "seed_item": "page"}
    added |= {"reward": "type", "rewards": {"buy": 5}, "context": context}
    added |= {"where": ["status != failed", "type == buy"], "dislike": "mood != happy"}
    log = Log(path=path, user=["account", "id"], item="item", time=["day", "clock"], **added)
    (batch,) = read_log(Piece(path), log, lenient=True)
    (row,) = batch.rows.to_pylist()
    filled = {"user": "7", "item": "a", "time": utc("2024-03-14"), "reward": 1, "label": True}
    assert {name: cell for name, cell in row.items() if cell} == filled
    assert {"account", "clock", "clicked", "status", "mood", "w"} < set(batch.lacks)
    with pytest.raises(UserError, match="no column 'account'"):
        next(read_log(Piece(path), log))
    with pytest.raises(UserError, match="no column 'account'"):
        next(read_log(Piece(path), log.model_copy(update={"user": ("account", "b")}), True))


@pytest.mark.parametrize("where", ["consent == yes", "consent >= 1", 'consent != ""'])
def test_a_file_without_the_column_of_a_filter_is_not_let_in_unasked(save, where):
    path = save("user,item\nu,a\n")
    log = {"path": path, "user": "user", "item": "item"}
    with pytest.raises(UserError, match=r"(?s)log\.csv has no column 'consent'.*Add the column"):
        next(read_log(Piece(path), Log(**log, where=where), lenient=True))
    allowed = Log(**log, where='consent in ["yes", ""]')
    assert len(next(read_log(Piece(path), allowed, lenient=True)).rows) == 1


def test_the_catalogue_says_what_is_one_item():
    cells = pa.array(["Salt, Pepper", "Pepper, Salt", "Salt"])
    assert basket_separator(cells, listed=cells) is None
    cells = pa.array(["Jam, Oil", "Tea, Rye"])
    assert basket_separator(cells) is None
    assert basket_separator(cells, listed=pa.array(["Jam", "Oil", "Tea", "Rye"])) == ","


def test_release_dates_from_a_spreadsheet_ask_for_their_format(catalogue):
    content = "id,released\na,44259\nb,25000\nc,\n"
    with pytest.raises(UserError, match="`time_format: spreadsheet`"):
        catalogue(content, released="released")
    rows = catalogue(content, released="released", time_format="spreadsheet").rows
    assert rows["released"].to_pylist() == [2021, 1968, None]


def test_ids_of_a_fixed_width_lose_their_padding(tmp_path, read):
    items = pa.array([b"ab\0\0", b"abcd", b"\0\0\0\0"], pa.binary(4))
    pq.write_table(pa.table({"user": ["u"] * 3, "item": items}), tmp_path / "log.parquet")
    assert read(tmp_path / "log.parquet").rows["item"].to_pylist() == ["ab", "abcd"]


ORDERS = {
    "order": ["1", "1", "1", "2", "2", "3", "3", None, None],
    "user": ["ann", None, None, "bo", None, None, None, "cy", None],
    "status": ["paid", None, None, "voided", None, None, None, "paid", None],
    "item": list("abcdefghi"),
}


@pytest.mark.parametrize("rows", [1, 2, 100])
@pytest.mark.parametrize("ending", ["csv", "parquet"])
def test_later_lines_take_their_orders_fields(tmp_path, read, monkeypatch, ending, rows):
    path = tmp_path / f"log.{ending}"
    monkeypatch.setattr(formats, "PIECE_ROWS", rows)
    monkeypatch.setattr(formats.parquet, "BATCH_ROWS", rows)
    monkeypatch.setattr(formats.lines, "BLOCK", 8 * rows)
    if ending == "csv":
        csv.write_csv(pa.table(ORDERS), path)
    else:
        pq.write_table(pa.table(ORDERS), path, row_group_size=rows)
    found = read(path, fill_down={"order": ["user", "Status"]}, where="status != voided")
    assert found.rows["user"].to_pylist() == ["ann", "ann", "ann", "cy"]
    assert found.rows["item"].to_pylist() == list("abch")
    reasons = [reason[:8] for reason in found.set_aside["reason"].to_pylist()]
    assert reasons == ["filtered", "filtered", "no user", "no user", "no user"]
    with pytest.raises(UserError, match="no column 'state'"):
        read(path, fill_down={"order": ["state"]})


@pytest.mark.parametrize("ending", ["jsonl", "parquet"])
def test_a_nul_inside_a_stored_id_is_malformed(save, read, ending):
    table = pa.table({"user": ["a", "b\0c", "d"], "item": ["x", "y", "z"]})
    path = save("\n".join(map(json.dumps, table.to_pylist())), f"log.{ending}")
    if ending == "parquet":
        pq.write_table(table, path)
    found = read(path)
    assert found.rows["user"].to_pylist() == ["a", "d"]
    (row,) = found.set_aside.to_pylist()
    assert (row["row"], row["reason"], row["malformed"]) == (2, "holds a NUL byte", True)
    assert r"b\0c" in row["text"]


@pytest.mark.parametrize(
    ("stored", "labels"),
    [([None, 1, 0], [True, True, False]), ([None] * 3, [True] * 3), ([None, 1, None], [True])],
)
def test_only_in_a_delta_table_is_a_null_label_older(tmp_path, read, stored, labels):
    columns = {"user": ["u"] * 3, "item": list("abc"), "clicked": pa.array(stored, pa.int8())}
    pq.write_table(pa.table(columns), tmp_path / "log.parquet")
    plain = read(tmp_path / "log.parquet", label="clicked")
    assert plain.set_aside["malformed"].to_pylist() == [True] * stored.count(None)
    deltalake.write_deltalake(tmp_path / "table", pa.table(columns))
    found = read(tmp_path / "table", label="clicked")
    assert found.rows["label"].to_pylist() == labels
    assert found.set_aside["malformed"].to_pylist() == [True] * (3 - len(labels))


def test_the_sniffer_names_no_file_that_a_kill_could_leave(save, read, tmp_path, monkeypatch):
    (scratch := tmp_path / "scratch").mkdir()
    seen, query = [], sql.query

    def watched(*arguments, **parameters):
        seen.append(list(scratch.iterdir()))
        return query(*arguments, **parameters)

    monkeypatch.setattr(tempfile, "tempdir", str(scratch))
    monkeypatch.setattr(sql, "query", watched)
    assert len(read(save("user;item;only sniffed here\nu;a;1\n")).rows) == 1
    assert seen == [[]]
