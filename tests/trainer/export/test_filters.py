"""The conditions of `require`, beside the same conditions in a table's `where`."""

import re
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
import tensorflow as tf
from hypothesis import given, settings
from hypothesis import strategies as st

from configs.conditions import Condition
from configs.sections.tables import Items
from trainer.export.filters import attributes
from trainer.export.filters.inverted import InvertedIndex
from trainer.export.filters.parsing import parse
from trainer.export.graph import spec, traced
from transforms.reading import read_entities

COLUMNS = {
    "price": [19.99, 20.0, None, 0.1, -3.0, 1234567890123.0],
    "brand": ["Acme", "ÉCLAIR", "Smith, Jones", None, "Rock and Roll", "<5 kg"],
    "stock": ["True", "false", "1", "0", None, "TRUE"],
    "size": ["007", "7", "42", "40.50", None, "38"],
    "code": ["1" * 29 + "e55", "1e5", "", "x", "x", "x"],
    "sale ends": ["2024-01-31", "2024-01-31 12:30:00", "2024-02-01", None, "2023-12-31", None],
    "genres": [["Comedy", "War"], ["Drama"], [], None, ["Children's", "Comedy"], ["War"]],
    "released": [1999.0, 2024.0, 2024.0, None, 2023.0, 2024.0],
}
RELEASED_AT = ["NaT", "2024-03-05T23:30", "2024-03-04T10:00", "NaT", "2023-06-01", "NaT"]
SIZE = 6


@pytest.fixture(scope="module")
def passing(tmp_path_factory):
    """The items that meet each row of conditions. The catalogue's clock is an hour ahead of UTC."""
    folder, table = tmp_path_factory.mktemp("attributes"), pa.table(COLUMNS)
    times = pa.array(np.array(RELEASED_AT, "M8[us]")).cast(pa.int64())
    catalogue = SimpleNamespace(
        attributes=table,
        released=table["released"].to_numpy().astype(np.float32),
        released_at=times.to_numpy(zero_copy_only=False),
    )
    config = SimpleNamespace(items=SimpleNamespace(released="date", timezone="Europe/Berlin"))
    attributes.write(folder, attributes.columns_of(catalogue, pa.array(range(SIZE)), config), SIZE)
    index = InvertedIndex(folder, SIZE)
    index._initialize()

    def both_ways(require):
        conditions = parse(require, index)
        items = tf.tile([tf.range(SIZE)], [tf.shape(require)[0], 1])
        return index.meeting(items, conditions), index.items(conditions, 0)

    graph = traced(both_ways, [spec(2, tf.string)])

    def passing(*rows):
        met, listed = graph(tf.constant(rows))
        found = [row[row >= 0].tolist() for row in met.numpy()]
        assert len(rows[0]) > 1 or listed.numpy().tolist() == found[0]
        return found

    return passing


@pytest.mark.parametrize(
    ("condition", "items"),
    [
        ("price<20", [0, 3, 4]),
        ("price <= 19.99", [0, 3, 4]),
        ("price>19.99", [1, 5]),
        ("price=20.00", [1]),
        ("price>=1234567890123", [5]),
        ("price>1234567890123", []),
        ("price!=20", [0, 2, 3, 4, 5]),
        ("price=cheap", []),
        ("code>1", [1]),
        ("genres=Comedy", [0, 4]),
        ("genres!=Comedy", [1, 2, 3, 5]),
        ("genres in [comedy, 'Drama']", [0, 1, 4]),
        ("genres not in (War, Drama)", [2, 3, 4]),
        ('genres=""', [2, 3]),
        ("genres=Western", []),
        ("genres=Children's", [4]),
        ("brand=Smith, Jones", [2]),
        ("brand=Rock and Roll", [4]),
        ("brand=<5 kg", [5]),
        ("released>=2024", [1, 2, 5]),
        ("released=2024", [1, 2, 5]),
        ("released<=2023", [0, 4]),
        ("released>=2024-03-06", [1]),
        ("released<2024-03-04T11:00", [0, 4, 5]),
        ("released<=2024-03-04 11:00:00", [0, 2, 4, 5]),
    ],
)
def test_a_condition_passes_these_items(passing, condition, items):
    assert passing([condition]) == [items]


@pytest.mark.parametrize(
    "condition",
    [
        *("price>=0.1", "price in [0.10, -3]", 'price != ""', "brand=éclair", "brand<>acme"),
        *('brand in ["Smith, Jones", Acme]', "stock=true", "stock==0", "stock!=1", "size=7"),
        *("size=40.5", "size>38", "'sale ends' > 2024-01-31", "sale ends<=2024-01-31 12:30"),
    ],
)
def test_a_condition_means_what_it_does_in_where(passing, tmp_path, condition):
    pd.DataFrame(COLUMNS).to_csv(tmp_path / "items.csv", index_label="id")
    table = Items(path=str(tmp_path / "items.csv"), id="id", where=[condition], max_malformed=1)
    assert passing([condition]) == [list(map(int, read_entities(table).rows["id"].to_pylist()))]


def test_all_of_a_rows_conditions_hold_and_no_other_rows(passing):
    rows = [["genres=Comedy", "price>0"], ["", ""], ["", "genres in [War, War]"]]
    assert passing(*rows) == [[0], list(range(SIZE)), [0, 5]]


@pytest.mark.parametrize(
    ("condition", "reason"),
    [
        *((text, "cannot be read") for text in ("price", "price<", "=3", "price<<3", "brand=")),
        ("genres in [Comedy", "cannot be read"),
        ("genres=Comedy or War", "cannot be read"),
        ("genres=Comedy and price<20", "cannot be read"),
        ("colour=red", "names no column.*price brand"),
        ("price<cheap", "needs a number"),
        ("brand>3", "needs a number"),
        ("price>2024-01-31", "needs a number"),
        ("released>2024-13-45", "needs a number"),
    ],
)
def test_a_condition_that_cannot_be_applied_is_named(passing, condition, reason):
    with pytest.raises(tf.errors.InvalidArgumentError, match=f"`{re.escape(condition)}` {reason}"):
        passing(["price>0", condition])


@pytest.mark.parametrize("text", [b"\xff\xfe", ("a" + "é" * 300).encode()])
def test_any_bytes_get_a_message(passing, text):
    with pytest.raises(tf.errors.InvalidArgumentError, match="cannot be read"):
        passing([text])


WORDS = ["=", "!=", "<", " in ", " not in ", "[", "]", "(", ",", " ", "'", '"', " or ", "x", "y"]


@settings(max_examples=150)
@given(st.lists(st.sampled_from(WORDS), min_size=1, max_size=6).map("".join))
def test_the_graph_reads_what_the_config_reads(passing, rest):
    def fails(function, error, message):
        try:
            function()
        except error as raised:
            return message in str(raised)
        return False

    text = f"genres{rest}"
    in_config = fails(lambda: Condition.parse(text), ValueError, "cannot read")
    assert fails(lambda: passing([text]), tf.errors.OpError, "cannot be read") == in_config
