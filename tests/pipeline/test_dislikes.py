"""Dislikes in the event store: never examples, and as lasting as the events beside them."""

import json

import pyarrow.parquet as pq

from pipeline.preprocess.decisions import withdraw
from pipeline.preprocess.erase import erase
from transforms.dataset import Dataset

HEADER = ("user", "item", "time", "clicked", "rating")
RATED = {"log": {"where": ["rating >= 4"]}}


def deliver(shop, name, day, disliked):
    """A day's ordinary events, which are returned, and these pairs rated 1."""
    events = shop.day(day)
    low = [(user, item, events[0].time, 1, 1) for user, item in disliked]
    shop.write(name, [*((*event, 5) for event in events), *low], HEADER)
    return events


def dislikes(shop):
    dataset = Dataset.open(str(shop.output))
    stored = dataset.manifest.dislikes
    pairs = dataset.store.read(stored.file).to_pylist() if stored else []
    return {(pair["user"], pair["item"]) for pair in pairs}


def test_they_outlast_a_file_that_moves_on_and_follow_one_that_is_corrected(shop):
    events = deliver(shop, "today.csv", 0, [("u1", "awful"), ("stranger", "i2")])
    dataset = shop.run(**RATED)
    shop.assert_holds(dataset, events)
    assert dataset.manifest.rows_set_aside == {"filtered out by `rating >= 4`": 2}
    assert "awful" not in dataset.ids("items").to_pylist()

    events += deliver(shop, "today.csv", 1, [("u2", "i3"), ("u3", "mistake")])
    shop.run(**RATED)
    deliver(shop, "today.csv", 1, [("u2", "i3")])
    events += deliver(shop, "other.csv", 2, [("u4", "i5")])
    shop.assert_holds(shop.run(**RATED), events)
    assert dislikes(shop) == {("u1", "awful"), ("stranger", "i2"), ("u2", "i3"), ("u4", "i5")}

    before = Dataset.open(str(shop.output)).fingerprint
    shop.write("late.csv", [("u5", "i6", events[-1].time, 1, 2)], HEADER)
    assert shop.run(**RATED).fingerprint == before
    assert len(dislikes(shop)) == 5


def test_they_are_withdrawn_and_erased_with_their_user(shop):
    deliver(shop, "0.csv", 0, [("u1", "i1"), ("critic", "i2"), ("crawler", "i3")])
    shop.run(**RATED)
    withdraw(shop.config(**RATED), where=["user = crawler"])
    erase(shop.config(**RATED), ["critic"])
    assert dislikes(shop) == {("u1", "i1")}
    assert not any(
        "critic" in str(pq.read_table(p).to_pylist()) for p in shop.output.glob("**/*.parquet")
    )


def test_a_file_that_an_earlier_release_read_is_read_again_for_them(shop, monkeypatch):
    events = deliver(shop, "0.csv", 0, [("u1", "i1")])
    with monkeypatch.context() as earlier:
        earlier.setattr("transforms.reading.log._as_dislikes", lambda rows, log: rows[:0])
        before = shop.run(**RATED).fingerprint
    manifest = shop.output / "manifest.json"
    manifest.write_text(json.dumps(json.loads(manifest.read_text()) | {"format": 2}))

    dataset = shop.run(**RATED)
    assert dislikes(shop) == {("u1", "i1")}
    assert (dataset.fingerprint, dataset.manifest.days_built) == (before, 0)
    shop.assert_holds(dataset, events)
