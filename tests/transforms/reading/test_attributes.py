import datetime

import pytest

from configs.errors import UserError
from configs.sections.tables import Items, Log


def micros(text):
    return datetime.datetime.fromisoformat(text).replace(tzinfo=datetime.UTC).timestamp() * 1e6


@pytest.mark.parametrize(
    ("cell", "year", "time"),
    [
        ("1995", 1995, None),
        ("1995.0", 1995, None),
        ("Heat (1995)", 1995, None),
        ("2024-03-05", 2024, "2024-03-05"),
        ("20240305", 2024, "2024-03-05"),
        ("2024-03-05T10:30:00+02:00", 2024, "2024-03-05T08:30"),
        ("25/03/2024", 2024, "2024-03-25"),
        ("1506826800", 2017, "2017-10-01T03:00"),
        ("1506826800000", 2017, "2017-10-01T03:00"),
    ],
)
def test_a_release_is_a_year_or_a_time(catalogue, cell, year, time):
    rows = catalogue(f"id,out\na,{cell}\nb,\nc,0\n", released="out").rows
    assert rows["released"].to_pylist() == [year, None, None]
    assert rows["released_at"].to_pylist() == [time and micros(time), None, None]


def test_day_and_month_must_be_settled_only_in_a_young_catalogue(catalogue):
    films = catalogue("id,out\na,01/02/1995\nb,01/02/2001\nc,03/04/2010\n", released="out").rows
    assert films["released"].to_pylist() == [1995, 2001, 2010]
    assert films["released_at"].null_count == 3
    with pytest.raises(UserError, match="time_format"):
        catalogue("id,out\na,01/02/2024\nb,03/04/2024\n", released="out")


def test_filters_take_their_type_from_their_values(catalogue):
    content = "id,stock,zip,sizes,state\na,3,01234,S|M,new\nb,,98765,,7.0\na,0,,,\n"
    rows = catalogue(content, filters=["stock", "zip", "sizes", "state"]).rows
    assert rows["attribute.stock"].to_pylist() == [0, None]
    assert rows["attribute.zip"].to_pylist() == ["01234", "98765"]
    assert rows["attribute.sizes"].to_pylist() == [["S", "M"], []]
    assert rows["attribute.state"].to_pylist() == ["new", "7"]
    with pytest.raises(UserError, match=r"'1,200'.*`decimal`"):
        catalogue('id,stock\na,"1,200"\n', filters="stock")


def test_the_event_type_is_read_only_where_it_is_named(read, save):
    path = save("user,item,kind\nu,a, view\nu,b,\n")
    assert read(path, event="kind").rows["event"].to_pylist() == ["view", ""]
    assert "event" not in read(path).rows.column_names


def test_newer_keys_change_no_settings_until_they_are_set():
    assert "event" not in Log(path="", user="u", item="i").row_settings()
    assert "filters" not in Items(path="", id="i").row_settings()
    assert Items(path="", id="i", filters="stock").row_settings()["filters"] == ("stock",)
