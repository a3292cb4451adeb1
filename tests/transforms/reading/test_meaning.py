import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from configs.errors import UserError
from configs.sections.tables import Log, Table
from transforms import reading
from transforms.reading import features, values


def column(batch, name):
    return batch.rows[name].to_pylist()


def test_ids_that_lost_digits_are_malformed(read, save, tmp_path):
    batch = read(
        save("user,item\n1.23457E+18,a\n17850.0,b\n12E45,c\n1.50,d\n1e+05,e\n1.2345678E7,f\n")
    )
    assert column(batch, "user") == ["17850", "12E45", "1.50", "100000", "12345678"]
    assert batch.set_aside["malformed"].to_pylist() == [True]
    users = [2.0**60, 17850.0, 1e15, float("nan")]
    pq.write_table(pa.table({"user": users, "item": range(4)}), tmp_path / "log.parquet")
    batch = read(tmp_path / "log.parquet")
    assert column(batch, "user") == ["17850", "1000000000000000"]
    assert batch.set_aside["malformed"].to_pylist() == [True, False]


@pytest.mark.parametrize(
    ("cell", "plain", "point", "comma"),
    [
        ("1.5", 1.5, 1.5, "bad"),
        ("1,5", "bad", "bad", 1.5),
        ("1,234", "bad", 1234, 1.234),
        ("1.234", 1.234, 1.234, 1234),
        ("$1,234.50", 1234.5, 1234.5, "bad"),
        ("1 234,5 €", "bad", "bad", 1234.5),
        ("+2e3", 2000, 2000, 2000),
        ("N/A", None, None, None),
        ("1e999", "bad", "bad", "bad"),
    ],
)
def test_numbers_follow_the_decimal_setting(cell, plain, point, comma):
    parsed = [values.numbers(pa.array([cell]), mark) for mark in (None, ".", ",")]
    assert ["bad" if bad[0] else found[0].as_py() for found, bad in parsed] == [plain, point, comma]


@pytest.mark.parametrize(
    ("where", "items"),
    [
        ("Rating >= 4", "bc"),
        (["rating > 1", "rating<5"], "b"),
        ("rating == 4.50", "b"),
        ("rating != 5", "abd"),
        ("event in [view, 'add, then buy']", "ac"),
        ("event not in (View)", "bcd"),
        ('event != ""', "abc"),
        ("bot == false", "ab"),
        ("day < 2024-01-03", "ab"),
    ],
)
def test_where(read, save, where, items):
    path = save(
        "user,item,rating,event,bot,day\nu,a,1,view,0,2024-01-01\nu,b,4.5,buy,False,2024-01-02\n"
        'u,c,5.0,"add, then buy",1,2024-01-03\nu,d,,,TRUE,2024-01-04\n'
    )
    batch = read(path, where=where)
    assert column(batch, "item") == list(items)
    assert batch.set_aside["malformed"].to_pylist() == [False] * (4 - len(items))


@pytest.mark.parametrize("where", ["a", "a > 1 and b > 2", "a != x or y", "a == x, y", "a => 1"])
def test_an_unreadable_condition_is_refused(where):
    with pytest.raises(ValueError, match="single conditions"):
        Table(path="log.csv", where=where)


def test_rewards(read, save):
    cells = ["2", "0", "-1", "NaN", "inf", "1e300"]
    path = save("user,item,r,y\n" + "".join(f"u,a,{cell},1\n" for cell in cells) + "u,a,,no\n")
    batch = read(path, reward="r", label="y", max_reward=50)
    assert column(batch, "reward") == [2, 0, 50, 1]
    assert column(batch, "label") == [True, True, True, False]
    assert batch.set_aside["reason"].to_pylist()[:2] == ["negative reward", "no reward"]
    assert batch.set_aside["malformed"].to_pylist() == [False, False, True]
    assert batch.set_aside["user"].to_pylist() == ["u"] * 3


def test_rewards_from_event_types(read, save):
    path = save("user,item,event\nu,a,view\nu,b,Buy\nu,c,refund\n")
    batch = read(path, reward="event", rewards={"view": 1, "buy": 5})
    assert column(batch, "reward") == [1, 5]
    assert batch.set_aside["text"].to_pylist() == ["user=u, item=c, event=refund"]


def test_an_anonymous_row_needs_a_seed_item(read, save):
    batch = read(save("user,item,seed\n,a,s\n,b,\nu,,s\n"), seed_item="seed")
    assert column(batch, "item") == ["a"]
    assert batch.set_aside["reason"].to_pylist() == ["no user", "no item"]


def test_rows_of_one_id_are_merged(catalogue):
    batch = catalogue(
        "id,name,tag,price\n1,Old (1990),a,3\n2,,,\n1.0,New (1995),b|a,\n,x,y,1\nTotal,,,4\n",
        released="name",
        features={
            "name": {"type": "text"},
            "tags": {"type": "multi_hot", "column": "tag"},
            "price": {"type": "numeric"},
        },
    )
    assert [list(row.values()) for row in batch.rows.to_pylist()] == [
        ["1", "New (1995)", 1995, None, "New (1995)", ["b", "a"], [1, 1], 3, 3, ["b", "a"]],
        ["2", None, None, None, None, [], [], None, None, []],
    ]
    assert batch.set_aside["row"].to_pylist() == [5, 6]


def test_weights_run_parallel_to_values(catalogue):
    content = "id,tags,w\n1,a| b,0.5|2\n2,a|b,1\n3,,\n4,a,x\n"
    tags = {"tags": {"type": "multi_hot", "weights": "w"}}
    batch = catalogue(content, features=tags, max_malformed=0.5)
    assert column(batch, "feature.tags") == [["a", "b"], []]
    assert column(batch, "feature.tags.weights") == [[0.5, 2], []]
    with pytest.raises(UserError, match=r"(?s)2 of 4 rows.*row 3: w has not one weight"):
        catalogue(content, features=tags)


def test_a_cell_may_not_hold_endless_values(catalogue):
    with pytest.raises(UserError, match="tags has over 100,000 values"):
        catalogue(
            "id,tags\n1," + "a|" * (features.MAX_VALUES + 1),
            features={"tags": {"type": "multi_hot"}},
        )


def test_years():
    cells = ["1999", "1999.0", "1999-03-31", "31/03/1999", "Mar 31, 1999", "2001: Odyssey (1999)"]
    assert values.years(pa.array([*cells, "2001 Nights"])).to_pylist() == [1999] * 6 + [None]


def test_labels_are_spelled_as_ids(save):
    table = Table(path=save("Seed;Item\n007;8.0\n"))
    assert reading.read_text_columns(table, ["seed", "item"]).to_pylist() == [
        {"seed": "007", "item": "8"}
    ]


def test_a_catalogue_with_other_ids_is_refused():
    in_log = pa.array([f"{n:07}" for n in range(100)])
    with pytest.raises(UserError, match=r"(?s)Only 0 of the log's 100.*'0000001'.*'1'"):
        reading.check_catalogue_match(in_log, pa.array(map(str, range(100))), "items.csv")
    reading.check_catalogue_match(in_log, in_log[:5], "items.csv")


def test_only_some_settings_change_the_rows():
    log = Log(path="a", user="user", item="item")
    assert log.row_settings() == log.model_copy(update={"path": "b"}).row_settings()
    assert log.row_settings() != log.model_copy(update={"decimal": ","}).row_settings()
