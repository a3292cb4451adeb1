"""From a notebook: frames in place of files, and a dict in place of the YAML file."""

import uuid

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import towerline
from towerline import frames
from transforms.dataset import Dataset


@pytest.fixture(autouse=True)
def _in_scratch(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def events_of(*days):
    """Forty events a day, in which each user keeps to one half of the items."""

    def day(number):
        random = np.random.default_rng(number)
        user = random.integers(20, size=40)
        time = pd.Timestamp("2024-01-01") + pd.to_timedelta(number * 48 + np.arange(40), "h") / 2
        item = user % 2 + 2 * random.integers(15, size=40)
        return pd.DataFrame({"user_id": user, "item_id": item, "time": time})

    return pd.concat(map(day, days))


def test_three_lines_go_from_frames_to_recommendations(tmp_path):
    products = pd.DataFrame({"title": [f"Thing {n}" for n in range(30)]}).rename_axis("item_id")
    people = pa.table({"user_id": range(20), "plan": ["free", "paid"] * 10})
    config = towerline.propose(events_of(*range(8)), items=products, users=people)
    assert not list(tmp_path.iterdir())
    assert config["users"]["features"] == {"plan": {"type": "categorical"}}

    towerline.run(config)
    found = towerline.Recommender.load(config).recommend(3, k=4)

    assert [each.title for each in found] == [f"Thing {each.item}" for each in found]
    assert len(found) == 4 and not towerline.run(config)

    later = events_of(8)
    unrelated = later.assign(user_id=later.user_id + 100, item_id=later.item_id + 100)
    assert towerline.propose(later)["output"] == config["output"]
    assert towerline.propose(unrelated)["output"] != config["output"]


def test_a_grown_later_or_corrected_frame_loses_nothing(tmp_path):
    config = {
        "log": {"user": "user_id", "item": "item_id", "time": "time"},
        "output": tmp_path / "o",
    }

    def days_after(frame):
        towerline.preprocess(config, log=frame)
        return [day.examples for day in Dataset.open(str(tmp_path / "o")).days]

    assert days_after(events_of(0, 1)) == [40] * 2
    assert not towerline.preprocess(config, log=events_of(0, 1))
    assert days_after(events_of(0, 1, 2)) == [40] * 3
    later = events_of(3)
    assert days_after(pa.table(later)) == [40] * 4
    assert days_after(later.drop([7, 20])) == [40, 40, 40, 38]
    assert days_after(later) == [40] * 4


def test_a_config_file_names_the_saved_frame(tmp_path):
    config = towerline.load(towerline.propose(events_of(0), to="shop.yaml"))
    assert config.log.path == str(tmp_path / "runs/shop-frames/log.parquet")
    assert len(pq.read_table(config.log.path)) == 40


def test_columns_that_arrow_cannot_type_are_saved_as_text(tmp_path):
    key = uuid.UUID(int=0xAB)
    odd = {"id": [1, "b", None], 7: [2**70, 1, 2], "list": [[1], ["a"], None], "key": [key] * 3}
    frames.write(pd.DataFrame(odd), str(tmp_path / "log.parquet"))
    assert pq.read_table(tmp_path / "log.parquet").to_pydict() == {
        "id": ["1", "b", None],
        "7": [str(2**70), "1", "2"],
        "list": ["[1]", '["a"]', None],
        "key": [str(key)] * 3,
    }


@pytest.mark.parametrize(("log", "message"), [([1, 2], "got list"), (pd.DataFrame(), "no rows")])
def test_what_is_no_table_is_refused(log, message):
    with pytest.raises(towerline.UserError, match=message):
        towerline.propose(log)
