import csv
from pathlib import Path

import numpy as np
import pytest
import tensorflow as tf

from configs.errors import UserError
from transforms.dataset import Dataset
from transforms.examples import parse


def test_examples_match_the_log(four_days):
    shop, dataset, events = four_days
    shop.assert_holds(dataset, events)
    assert [len(day.files) for day in dataset.days] == [1, 1, 2, 1]  # The large day is cut in two.


def test_shards_parse_in_order_of_time(four_days):
    _, dataset, _ = four_days
    day = dataset.days[-1]
    batch = parse(next(iter(tf.data.TFRecordDataset(day.files).batch(1000))))
    events = dataset.interactions(since=day.first_time)
    assert np.all(np.diff(events.time) >= 0) and len(events.time) == day.examples
    for name in ("user", "item", "seed_item", "time", "label", "repeat", "reward"):
        assert batch[name].numpy().tolist() == getattr(events, name).tolist()
    splits, items = dataset.pasts(events.user, events.time)
    pasts = [past[-dataset.history :].tolist() for past in np.split(items, splits[1:-1])]
    assert batch["history"].to_list() == pasts


def test_interactions_by_time_and_user(four_days):
    _, dataset, events = four_days
    since, until = dataset.days[1].first_time + 1, dataset.days[2].last_time
    user = dataset.users().ids.to_pylist().index("u3")
    times = [e.time * 10**6 for e in events if e.user == "u3" and since <= e.time * 10**6 < until]
    assert dataset.interactions(since, until, np.array([user])).time.tolist() == times
    assert sum(len(batch.time) for batch in dataset.interaction_batches()) == len(events)
    assert len(dataset.interactions(until=0).time) == 0
    splits, _ = dataset.pasts(np.array([user, -1]))
    assert np.diff(splits).tolist() == [sum(e.clicked for e in events if e.user == "u3"), 0]


def test_retried_bundles_and_one_worker_give_the_same_bytes(four_days, shop):
    first, dataset, _ = four_days
    flags = ["--direct_runner_bundle_repeat=1", "--direct_num_workers=1"]
    again = shop.run(flags, log={"path": str(first.log)})

    def shards(output):
        return {p.relative_to(output): p.read_bytes() for p in output.glob("data/*/*")}

    assert shards(shop.output) == shards(first.output)
    assert again.fingerprint == dataset.fingerprint


def test_every_row_is_used_or_listed_with_its_reason(shop):
    events = shop.day(0, 150) + shop.day(1, 150)
    odd = [events[0], ("u1", "i1", 4_100_000_000, 1), ("", "=cmd()", events[0].time, 1)]
    shop.write("=log.csv", [*events, *odd, ("u1", "i1", "soon", 1)])

    dataset = shop.run()

    shop.assert_holds(dataset, events)
    with open(shop.output / "set_aside.csv") as file:
        listed = {row["reason"]: row for row in csv.DictReader(file)}
    assert dataset.manifest.rows_set_aside == dict.fromkeys(listed, 1)
    assert len(listed) == 4 and {row["source"] for row in listed.values()} == {
        f"{shop.log}/=log.csv"
    }
    assert "2099-12-03" in listed["stray date"]["text"]
    assert f"user={events[0].user}, item={events[0].item}" in listed["duplicate"]["text"]
    assert dataset.validation_from < dataset.test_from <= events[-1].time * 10**6


def test_a_log_of_links_without_users_or_times(shop):
    links = [(f"p{n % 17}", f"p{n % 23 + 5}") for n in range(200)]
    shop.write("links.csv", links, ["from", "to"])
    columns = {"user": None, "time": None, "label": None, "seed_item": "from", "item": "to"}

    dataset = shop.run(log=columns | {"timezone": "Asia/Tokyo"})

    examples = shop.examples(dataset)
    assert sorted((e["seed_item"], e["item"]) for e in examples) == sorted(links)
    assert not any(e["user"] or e["history"] or e["repeat"] for e in examples)
    assert len(dataset.days) == 1 and not dataset.timed and dataset.catalogue().active.all()
    assert len(dataset.interactions(dataset.test_from).time) == 8


def test_a_missing_column_is_named_before_anything_is_written(shop):
    shop.write("a.csv", shop.day(0))
    with pytest.raises(UserError, match=r"(?s)(?=.*a\.csv)(?=.*when)"):
        shop.run(log={"time": "when"})
    with pytest.raises(UserError, match="no data file"):
        shop.run(log={"path": str(shop.log / "nothing")})
    with pytest.raises(UserError, match="towerline preprocess"):
        Dataset.open(str(shop.output))
    assert not shop.output.exists()


def test_an_error_found_by_a_worker_is_plain_and_leaves_nothing(shop, caplog):
    shop.write("a.csv", shop.day(0))
    catalogue = Path(shop.folder, "items.csv")
    catalogue.write_text("id,name\n" + "".join(f"sku{n},x\n" for n in range(30)))
    with pytest.raises(UserError, match=r"(?s)^Only 0 .*'i\d+'.*'sku0'.*included\.$"):
        shop.run(items={"path": str(catalogue), "id": "id"})
    assert list(shop.output.iterdir()) == [] and not caplog.records
