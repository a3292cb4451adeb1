"""A log of 20 days with a known story: one item fades, one surges, and one is never seen."""

import numpy as np
import pytest

from configs.loading import load
from pipeline.preprocess.stage import preprocess
from trainer.model.frozen import FrozenTowers, load_model
from trainer.training.stage import train
from transforms.dataset import Dataset

START, DAY = 1_704_067_200, 86_400
CONFIG = """
log: {path: log.csv, user: user, item: item, time: time}
items: {path: items.csv, id: item, features: {kind: {type: categorical}}}
model: {dimensions: 16, rescore: false}
train: {epochs: 3}
output: run
"""


@pytest.fixture(scope="module")
def config(tmp_path_factory):
    folder, rng = tmp_path_factory.mktemp("trend"), np.random.default_rng(0)
    rows = ["user,item,time"]
    for user in range(2000):
        kind, day = "ab"[user % 2], user // 100
        items = [f"{kind}{number}" for number in rng.choice(30, 3, replace=False)]
        items += ["faded"] * (day < 12) + ["surging"] * (day >= 17)
        rng.shuffle(items)
        rows += [
            f"u{user},{item},{START + day * DAY + user * 10 + n}" for n, item in enumerate(items)
        ]
    (folder / "log.csv").write_text("\n".join(rows))
    kinds = [f"{kind}{name},{kind}" for kind in "ab" for name in (*range(30), "new")]
    (folder / "items.csv").write_text("\n".join(["item,kind", "faded,c", "surging,c", *kinds]))
    (folder / "config.yaml").write_text(CONFIG)
    config = load(folder / "config.yaml")
    preprocess(config)
    train(config)
    return config


@pytest.fixture(scope="module")
def scores(config):
    trained, dataset = load_model(config), Dataset.open(config.output)
    towers = FrozenTowers(trained, dataset.ids("items"), dataset.ids("users"))
    ids, vectors = dataset.ids("items").to_pylist(), trained.item_vectors()
    return lambda *history: dict(
        zip(ids, vectors @ towers.read([""], [["", *history]]).vector[0].numpy(), strict=True)
    )


def test_a_stranger_gets_what_is_popular_now(scores):
    stranger = scores()
    assert max(stranger, key=stranger.get) == "surging"  # It has a quarter of `faded`'s events.


@pytest.mark.parametrize(("own", "other"), ["ab", "ba"])
def test_an_item_without_events_is_found_by_its_features(scores, own, other):
    found, trend = scores(f"{own}1", f"{own}2"), scores()
    taste = {item: score - trend[item] for item, score in found.items()}
    assert taste[f"{own}new"] > max(score for item, score in taste.items() if item[0] == other)


def test_pasts_are_strictly_earlier(config):
    dataset = Dataset.open(config.output)
    events, pasts = dataset.interactions(), dataset.user_pasts()
    starts, stops = pasts.before(events.user[::20], events.time[::20])
    for user, time, start, stop in zip(
        events.user[::20], events.time[::20], starts, stops, strict=True
    ):
        earlier = (events.user == user) & (events.time < time)
        assert pasts.items[start:stop].tolist() == events.item[earlier].tolist()
    assert np.equal(*pasts.before(np.array([-1, 10**6]), events.time[-1])).all()
