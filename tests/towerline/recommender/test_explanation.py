"""Explanations on a log with known causes: users come back to their own items."""

import json

import numpy as np
import pandas as pd
import pytest

import towerline
from configs.errors import UserError


@pytest.fixture(scope="module")
def loyal_shop(tmp_path_factory):
    """Each user buys three items of their own, drawn at random from 300. The events have types."""
    random = np.random.default_rng(0)
    user = random.integers(1500, size=15_000)
    item = random.integers(300, size=(1500, 3))[user, random.integers(3, size=len(user))]
    events = {"user": user, "item": item, "time": 1_700_000_000 + 60 * np.arange(len(user))}
    events["type"] = random.choice(["view", "buy"], len(user))
    folder = tmp_path_factory.mktemp("loyal")
    pd.DataFrame(events).to_csv(folder / "log.csv", index=False)
    log = {"user": "user", "item": "item", "time": "time", "event": "type"}
    settings = {"exclude_seen": False, "train": {"epochs": 1}, "model": {"dimensions": 8}}
    paths = {"log": log | {"path": str(folder / "log.csv")}, "output": str(folder / "run")}
    towerline.preprocess(config := towerline.load(paths | settings))
    towerline.train(config), towerline.export(config)
    return towerline.Recommender.load(config)


def test_a_repeat_is_explained_by_the_users_own_purchases(loyal_shop):
    history = [5, 7, 5, 9, 5]
    best = loyal_shop.recommend(history=history)[0]
    why = loyal_shop.explain(5.0, history=history)
    assert (why.item, why.score) == (best.item, pytest.approx(best.score, abs=1e-3))
    assert next(iter(why.signals)) == "own" and next(iter(why.history)) == "5"
    without = loyal_shop.explain(5, history=[5, 5, 9, 5])
    assert why.history["7"] == pytest.approx(why.score - without.score, abs=1e-3)


def test_a_stored_past_brings_its_event_types(loyal_shop):
    best = loyal_shop.recommend(3, recent=[7], recent_events=["buy"])[0]
    why = loyal_shop.explain(best.item, 3, recent=[7], recent_events=["buy"])
    assert why.score == pytest.approx(best.score, abs=1e-3)
    assert set(why.history) == {*loyal_shop.history(3), "7"}
    as_typed = [
        loyal_shop.embed_query(history=[5, 7], history_events=[t, "buy"]) for t in ("view", "buy")
    ]
    assert as_typed[0] != as_typed[1]
    with pytest.raises(UserError, match="one entry for each"):
        loyal_shop.recommend(history=[5, 7], history_events=["buy"])


def test_an_unknown_item_has_no_explanation(loyal_shop):
    with pytest.raises(UserError, match="not in the served catalogue"):
        loyal_shop.explain("nope", 3)


def test_the_command_explains_each_item(command, config_file):
    asked = ["recommend", config_file, "--history", "i3", "--recent", "i7", "-k", 2, "--explain"]
    rows = json.loads(command(*asked, "--json").out)
    assert [set(row["history"]) for row in rows] == [{"i3", "i7"}] * 2
    assert all({"taste", "forecast"} <= row["signals"].keys() for row in rows)
    assert "Because of" in command(*asked).out
