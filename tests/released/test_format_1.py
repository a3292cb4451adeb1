"""An output folder that commit e6447c1 wrote must open whole in every later release."""

import json
import shutil
import tarfile
from pathlib import Path

import numpy as np
import pytest
import tensorflow as tf

import towerline
from transforms.dataset import Dataset
from transforms.examples import parse


@pytest.fixture
def project(tmp_path):
    """Nine days and two versions. The raw files are gone, and a tenth day waits in `later`."""
    with tarfile.open(Path(__file__).with_name("format-1.tar.xz")) as archive:
        archive.extractall(tmp_path, filter="data")
    return tmp_path


def expected(project):
    return json.loads((project / "expected.json").read_text())


def assert_answers_as_version(project, version):
    stored = expected(project)
    then = stored["versions"][version - 1]
    recommender = towerline.Recommender.load(project / "config.yaml")
    now = [recommender.recommend(**request) for request in stored["requests"]]
    pairs = zip(
        [*now, recommender.similar("i3")], [*then["recommend"], then["similar"]], strict=True
    )
    # A user's stored past grows with the data set, so only requests without one repeat exactly.
    for number, (found, wanted) in enumerate(pairs):
        if version == 2 or number not in (0, 2):
            assert [(r.item, r.title) for r in found] == [(r["item"], r["title"]) for r in wanted]
            np.testing.assert_allclose([r.score for r in found], [r["score"] for r in wanted], 1e-4)


def test_it_answers(project):
    assert_answers_as_version(project, 2)


def test_its_shards_hold_every_event(project):
    dataset = Dataset.open(str(project / "run"))
    records = tf.data.TFRecordDataset([file for day in dataset.days for file in day.files])
    examples = parse(next(iter(records.batch(10_000))))
    assert len(examples["item"]) == expected(project)["events"]
    np.testing.assert_array_equal(examples["item"], dataset.interactions().item)


def test_it_rolls_back(project):
    towerline.rollback(project / "config.yaml")
    assert_answers_as_version(project, 1)


def test_it_takes_a_new_day_with_its_raw_files_gone_and_rolls_back(project):
    output = project / "run"
    before = Dataset.open(str(output))
    events, items = before.interactions(), before.ids("items")
    curve = json.loads((output / "checkpoints" / "record.json").read_text())["curve"]
    shutil.move(project / "later" / "2024-01-10.csv", project / "events")

    assert {"preprocess", "train", "export"} <= towerline.run(project / "config.yaml").keys()

    after = Dataset.open(str(output))
    assert [day.name for day in after.days] == [f"2024-01-{day:02}" for day in range(1, 11)]
    np.testing.assert_array_equal(after.interactions().item[: len(events.item)], events.item)
    assert after.ids("items")[: len(items)] == items
    # The checkpoint was updated, and not replaced by a fresh one.
    grown = json.loads((output / "checkpoints" / "record.json").read_text())["curve"]
    assert [point["loss"] for point in grown[: len(curve)]] == [point["loss"] for point in curve]
    request = {"history": ["i3", "i7"], "context": {"device": "tv"}}
    query = towerline.Recommender.load(project / "config.yaml").embed_query(**request)
    assert np.dot(query[:-1], expected(project)["versions"][1]["embed_query"][:-1]) > 0.95

    towerline.rollback(project / "config.yaml")
    found = towerline.Recommender.load(project / "config.yaml").recommend(**request)
    wanted = expected(project)["versions"][1]["recommend"][1]
    assert [each.item for each in found] == [each["item"] for each in wanted]
