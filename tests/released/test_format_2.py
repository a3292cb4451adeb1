"""An output folder that commit 3b00d0f wrote must open whole in every later release."""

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

REQUEST = {"history": ["i3", "i7"], "context": {"device": "tv"}}


@pytest.fixture
def project(tmp_path):
    """Ten days, a held one and two versions, with a second stage, stored pasts and event types.

    The raw files are gone, and a twelfth day waits in `later`.
    """
    with tarfile.open(Path(__file__).with_name("format-2.tar.xz")) as archive:
        archive.extractall(tmp_path, filter="data")
    return tmp_path


def expected(project):
    return json.loads((project / "expected.json").read_text())


def assert_same_list(found, wanted):
    assert [(r.item, r.title) for r in found] == [(r["item"], r["title"]) for r in wanted]
    np.testing.assert_allclose([r.score for r in found], [r["score"] for r in wanted], 1e-4, 1e-5)


def assert_answers_as_version(project, version):
    stored = expected(project)
    then = stored["versions"][version - 1]
    recommender = towerline.Recommender.load(project / "config.yaml")
    for request, wanted in zip(stored["requests"], then["recommend"], strict=True):
        assert_same_list(recommender.recommend(**request), wanted)
    assert_same_list(recommender.similar("i3"), then["similar"])
    return recommender


def test_it_answers_and_explains(project):
    explanation = assert_answers_as_version(project, 2).explain("i5", "u3")
    then = expected(project)["versions"][1]["explain"]
    assert explanation.signals == pytest.approx(then["signals"], abs=1e-4)
    assert explanation.history == pytest.approx(then["history"], abs=1e-4)


def test_its_shards_hold_every_event_and_its_hold_stands(project):
    dataset = Dataset.open(str(project / "run"))
    records = tf.data.TFRecordDataset([file for day in dataset.days for file in day.files])
    examples = parse(next(iter(records.batch(10_000))))
    assert len(examples["item"]) == expected(project)["events"]
    np.testing.assert_array_equal(examples["item"], dataset.interactions().item)
    np.testing.assert_array_equal(examples["event"], dataset.interactions().event)
    assert [held.name for held in towerline.status(project / "config.yaml").held] == ["2024-01-11"]


def test_its_checkpoint_exports_the_model_that_it_served(project):
    shutil.rmtree(project / "run" / "serving")
    towerline.export(project / "config.yaml")
    then = expected(project)["versions"][1]
    recommender = towerline.Recommender.load(project / "config.yaml")
    assert_same_list(recommender.recommend(**REQUEST), then["recommend"][1])
    assert_same_list(recommender.similar("i3"), then["similar"])
    signals = recommender.explain("i5", "u3").signals
    assert signals == pytest.approx(then["explain"]["signals"], abs=1e-4)


def test_it_rolls_back(project):
    towerline.rollback(project / "config.yaml")
    assert_answers_as_version(project, 1)


def test_it_takes_a_new_day_with_its_raw_files_gone_and_rolls_back(project):
    output = project / "run"
    events = Dataset.open(str(output)).interactions()
    curve = json.loads((output / "checkpoints" / "record.json").read_text())["curve"]
    shutil.move(project / "later" / "2024-01-12.csv", project / "events")

    assert {"preprocess", "train", "export"} <= towerline.run(project / "config.yaml").keys()

    after = Dataset.open(str(output))
    assert [day.name[-2:] for day in after.days] == [f"{day:02}" for day in (*range(1, 11), 12)]
    assert [held.name for held in after.manifest.held] == ["2024-01-11"]
    np.testing.assert_array_equal(after.interactions().item[: len(events.item)], events.item)
    # The checkpoint was updated, and not replaced by a fresh one.
    grown = json.loads((output / "checkpoints" / "record.json").read_text())["curve"]
    assert [point["loss"] for point in grown[: len(curve)]] == [point["loss"] for point in curve]
    recommender = towerline.Recommender.load(project / "config.yaml")
    then = expected(project)["versions"][1]
    assert np.dot(recommender.embed_query(**REQUEST)[:-1], then["embed_query"][:-1]) > 0.95
    assert recommender.explain("i5", "u3").signals.keys() == then["explain"]["signals"].keys()

    towerline.rollback(project / "config.yaml")
    assert_answers_as_version(project, 2)
