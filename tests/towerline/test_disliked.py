"""What a user disliked is never offered to them, by any way of asking."""

import pandas as pd

import towerline
from towerline.simulate import simulate


def test_no_disliked_item_is_offered_even_where_repeats_count(tmp_path):
    simulate(tmp_path, events=1500, users=40, items=40, days=5, repeats=0.3, seed=0)
    days = sorted((tmp_path / "events").iterdir())
    for day in days:
        events = pd.read_csv(day)
        events["rating"] = 1 + events.index % 5
        events.to_csv(day, index=False)
    log = pd.concat(map(pd.read_csv, days))
    disliked = set(log[log["rating"] <= 2][["user_id", "item_id"]].itertuples(False, None))
    overrides = ["log.dislike=[rating <= 2]", "train.epochs=1", "items=null", "index.k=40"]
    config = towerline.load(tmp_path / "config.yaml", overrides)
    towerline.run(config)

    recommender, users = towerline.Recommender.load(config), log["user_id"].unique()
    items = set(log[log["rating"] > 2]["item_id"])
    allowed = {(user, item) for user in users for item in items} - disliked
    many = recommender.recommend_many(users, k=40)
    batch = pd.concat(map(pd.read_parquet, towerline.batch(config, tmp_path / "top")))
    for offered in (many, batch):
        assert set(offered[["user", "item"]].itertuples(False, None)) == allowed
    with_history = recommender.recommend("u3", history=["i1"], k=40)
    assert {("u3", each.item) for each in with_history} == {p for p in allowed if p[0] == "u3"}

    # A newcomer's only event is a dislike. That needs no training, and outlasts a new version.
    best = recommender.recommend("newcomer")[0].item
    late = log.tail(1).assign(user_id="newcomer", item_id=best, rating=1)
    late.to_csv(tmp_path / "events" / "late.csv", index=False)
    assert "train" not in towerline.run(config)
    recommender = towerline.Recommender.load(config)
    assert {each.item for each in recommender.recommend("newcomer", k=40)} == items - {best}
    assert recommender.recommend("another")[0].item == best
