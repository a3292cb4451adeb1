"""Which rows are kept as dislikes, and which leave no trace."""

import pytest

from configs.sections.tables import Log
from transforms.reading import Piece, read_log

LOG = """\
user,item,time,event,{rating},consent,quantity
ann,loved,1700000001,rate,5,yes,1
ann,middling,1700000002,rate,3,yes,1
ann,hated,1700000003,rate,1,yes,1
ann,shown,1700000004,impression,,yes,1
bob,private,1700000005,rate,1,no,1
bob,returned,1700000006,buy,5,yes,-1
bob,thumbed,1700000007,ThumbsDown,,yes,1
bob,undated,soon,rate,1,yes,1
,nobodys,1700000009,rate,1,yes,1
"""


def read(tmp_path, rating="rating", **settings):
    path = tmp_path / "log.csv"
    path.write_text(LOG.format(rating=rating))
    log = Log(path=str(path), user="user", item="item", time="time", **settings)
    (batch,) = read_log(Piece(str(path)), log)
    assert len(batch.rows) + len(batch.set_aside) == 9
    return set(batch.rows["item"].to_pylist()), set(batch.dislikes["item"].to_pylist())


@pytest.mark.parametrize(
    ("settings", "disliked"),
    [
        ({}, set()),
        ({"where": ["rating >= 4"]}, {"middling", "hated", "private"}),
        ({"where": ["rating in [4, 5]"]}, {"middling", "hated", "private"}),
        ({"where": ["rating >= 4", "consent = yes"]}, {"middling", "hated"}),
        ({"where": ["consent = yes", "rating > 1"]}, {"hated"}),
        ({"where": ["rating <= 4"]}, set()),
        ({"where": ["quantity > 0"]}, set()),
        ({"reward": "quantity"}, set()),
        ({"where": ["event != impression"]}, set()),
        ({"where": ["event in [rate, buy]"]}, {"thumbed"}),
        ({"reward": "event", "rewards": {"buy": 1}}, {"thumbed"}),
        ({"dislike": ["rating <= 2", "quantity < 0"]}, {"hated", "private", "returned"}),
        ({"dislike": ["rating <= 2"], "where": ["consent = yes"]}, {"hated"}),
        ({"dislike": "event = impression", "where": ["event = rate"]}, {"shown", "thumbed"}),
    ],
)
def test_only_a_row_left_out_for_how_little_it_was_liked_is_kept(tmp_path, settings, disliked):
    used, found = read(tmp_path, **settings)
    assert found == disliked
    assert not used & found


@pytest.mark.parametrize("name", ["Book-Rating", "userRating", "review/score", "stars", "overall"])
def test_a_rating_is_known_by_its_name(tmp_path, name):
    assert "hated" in read(tmp_path, name, where=[f"{name} >= 4"])[1]


@pytest.mark.parametrize("name", ["age_rating", "avg_rating", "credit_score", "bot_score", "year"])
def test_another_number_is_no_rating(tmp_path, name):
    assert not read(tmp_path, name, where=[f"{name} >= 4"])[1]
