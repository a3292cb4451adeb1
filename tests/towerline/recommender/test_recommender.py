"""Every argument gets the right answer or a `UserError`."""

from decimal import Decimal
from itertools import pairwise

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st

import towerline
from configs.errors import UserError
from towerline.recommender import arguments
from transforms import version
from transforms.dataset import Dataset
from transforms.reading import values
from transforms.served import Served
from transforms.storage import versions


@pytest.fixture(scope="module")
def recommender(finished_run):
    return towerline.Recommender.load(finished_run)


@pytest.mark.parametrize(
    "five", [5, 5.0, "5", b"5", "5.0", " 5 ", np.int8(5), np.float32(5), np.str_("5"), Decimal(5)]
)
def test_one_id_has_many_spellings(five):
    assert arguments.one_id("user", five) == "5"
    assert arguments.ids("history", [five, "007", None, np.nan, pd.NA]) == ["5", "007", "", "", ""]


@pytest.mark.parametrize("kind", [st.text(), st.integers(-(2**63), 2**63 - 1), st.floats()])
@given(data=st.data())
def test_ids_are_spelled_as_a_column_of_them_is_read(kind, data):
    value = data.draw(kind)
    read, rounded = values.ids(pa.array([value]))
    if rounded[0]:
        with pytest.raises(UserError, match="lost digits"):
            arguments.one_id("user", value)
    else:
        assert arguments.one_id("user", value) == (read[0].as_py() or "")


def test_any_spelling_and_any_list_reach_the_model(recommender):
    best, *rest = expected = recommender.recommend("u1", ["i3", "i7"], k=5)
    for kind in (np.array, pd.Series, pa.array, iter, tuple):
        assert recommender.recommend(b"u1", kind([b"i3", b" i7"]), np.int64(5)) == expected
    without = recommender.recommend("u1", ["i3", "i7"], 4, exclude={best.item.encode()})
    assert [each.item for each in without] == [each.item for each in rest]
    assert recommender.similar(b"i3") == recommender.similar("i3")
    assert recommender.history(b"u1") == recommender.history("u1") != []


@pytest.mark.parametrize(
    ("mistake", "named"),
    [
        ({"user": ["u1", "u2"]}, "`user` takes one id"),
        ({"user": np.array(["u1"])}, "`user` takes one id"),
        ({"user": object()}, "`user` takes text or numbers"),
        ({"user": 1.2e18}, "lost digits"),
        ({"user": b"\xff"}, "not UTF-8"),
        ({"user": "\ud800"}, "not valid Unicode"),
        ({"history": "i1"}, "`history` takes a list"),
        ({"history": b"i1"}, "`history` takes a list"),
        ({"history": 5}, "`history` takes a list"),
        ({"history": {"i1", "i2"}}, "no order"),
        ({"history": [["i1"]]}, "`history` takes text or numbers"),
        ({"history": pd.DataFrame({"item": ["i1"]})}, "`history` takes a list"),
        ({"history": ["i1"], "history_events": ["view"]}, "log.event"),
        ({"history_events": ["view"]}, "goes with `history`"),
        ({"exclude": ["i1"] * 100_001}, "the limit is 100,000"),
        ({"require": "genres=Comedy"}, "`require` takes a list"),
        ({"require": {"genres": "Comedy"}}, "`require` takes a list"),
        ({"require": [5]}, "`require` takes text"),
        ({"require": ["größe in ['a', 'b']"]}, r"^`require`: `größe in \['a', 'b'\]` [^\n]*$"),
        ({"k": 3.5}, "whole number"),
        ({"k": "3"}, "whole number"),
        ({"context": ["tv"]}, "as a dict"),
    ],
)
def test_a_mistake_is_named(recommender, mistake, named):
    with pytest.raises(UserError, match=named):
        recommender.recommend(**mistake)


def test_features_are_spelled_as_the_reader_spells_them(recommender):
    def vector(**features):
        return recommender.embed_item("new", features)

    assert vector(brand=5.0, price="9.5") == vector(brand="5", price=9.5) != vector(price=9.5)
    assert vector(title="5.0") != vector(title="5")  # Free text is no id.
    assert vector(brand=np.nan, price=None, genres=np.array(["genre1"])) == vector(genres="genre1")
    with pytest.raises(UserError, match="takes numbers"):
        vector(price="cheap")


def test_recent_items_follow_the_stored_past(recommender):
    found = recommender.recommend("u1", recent=["i9"])
    expected = recommender.recommend("u1", [*recommender.history("u1"), "i9"])
    assert [each.item for each in found] == [each.item for each in expected]


@pytest.mark.parametrize("holds_pasts", [True, False])
def test_many_users_get_what_each_would_alone(recommender, monkeypatch, holds_pasts):
    monkeypatch.setattr(version, "CELLS_PER_CALL", 5000 if holds_pasts else 1000)
    if not holds_pasts:
        for name in ("recommend_user", "_past"):
            monkeypatch.delitem(recommender._version.model.specs, name)
    users, asked = (
        ["u7", "stranger", "u1", "u7", "u2", "u3"],
        {"k": 40, "require": ["genres=genre1"]},
    )
    table = recommender.recommend_many(pd.Series(users), **asked)
    expected = [
        (user, rank, each.item, pytest.approx(each.score, abs=1e-3), each.title)
        for user in users
        for rank, each in enumerate(
            recommender.recommend(user, recommender.history(user), **asked), 1
        )
    ]
    assert list(table.itertuples(index=False, name=None)) == expected != []
    assert list(recommender.recommend_many([])) == ["user", "rank", "item", "score", "title"]


def test_a_history_is_the_users_events_in_order(recommender, finished_run):
    dataset = Dataset.open(finished_run.output)
    events, user = dataset.interactions(), dataset.ids("users")[3].as_py()
    expected = dataset.ids("items").take(events.item[events.user == 3]).to_pylist()
    assert recommender.history(user) == expected and recommender.history("stranger") == []


@given(st.lists(st.integers(1, 300_000), max_size=20))
def test_calls_cover_every_row_and_stay_small(widths):
    runs = [range(run.start, run.stop) for run in version.calls(widths)]
    assert [row for run in runs for row in run] == list(range(len(widths)))
    assert all(before.stop == after.start for before, after in pairwise(runs))
    for run in runs:
        assert len(run) == 1 or len(run) * max(widths[row] for row in run) <= version.CELLS_PER_CALL


def test_every_way_of_asking_goes_by_the_served_versions_pasts(project, later_days, tmp_path):
    """The data set is ahead of the served version, as after a refused export."""
    user = later_days[13]["user_id"].mode()[0]

    def answers():
        recommender = towerline.Recommender.load(project.config)
        batch = pd.read_parquet(towerline.batch(project.config, tmp_path / "top", k=5))
        (best, *_) = listed = recommender.recommend(user, k=5)
        assert batch[batch["user"] == user]["item"].tolist() == [each.item for each in listed]
        assert recommender.explain(best.item, user).score == pytest.approx(best.score, abs=1e-4)
        return listed, recommender.embed_query(user), len(recommender.history(user))

    *before, events = answers()
    project.deliver(13, later_days[13])
    towerline.preprocess(project.config)
    *after, more_events = answers()
    assert more_events > events
    assert after == before


def test_no_server_can_be_asked_for_a_users_past(finished_run):
    assert versions.PAST not in Served(versions.newest(finished_run.output), False).signatures
