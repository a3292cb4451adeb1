"""A user's own layers train, resume, export and serve with no change to the package."""

import re
import shutil
from pathlib import Path

import numpy as np
import pytest
import tensorflow as tf

import towerline
from configs.sections.training import Model
from towerline.simulate import simulate
from trainer.model.towers import Tower
from trainer.model.two_tower import TwoTower
from trainer.model.weights import read_weights
from trainer.records.training import TrainingRecord
from trainer.settings import Settings, config_fingerprint

MANUAL = Path(__file__).parents[3] / "docs" / "own-layers.md"


class Linear(Tower):
    def __init__(self, dimensions):
        super().__init__(dimensions)
        self.layers = tf.keras.Sequential(
            [tf.keras.layers.Flatten(), tf.keras.layers.Dense(dimensions)]
        )

    def call(self, inputs):
        return self.layers(inputs)


def test_the_manuals_attention_encoder(tmp_path):
    simulate(tmp_path, events=4000, users=150, items=100, days=8)
    shutil.move(tmp_path / "events" / "2024-01-08.csv", tmp_path)
    blocks = dict(reversed(re.findall(r"```(\w+)\n(.*?)```", MANUAL.read_text(), re.DOTALL)))
    (tmp_path / "attention.py").write_text(blocks["python"])
    with open(tmp_path / "config.yaml", "a") as file:
        file.write(blocks["yaml"])
    cheap = ["items=null", "model.dimensions=16", "model.rescore=false"]
    config = towerline.load(tmp_path / "config.yaml", cheap)
    model = Model.model_validate(config.model.model_dump() | {"item_tower": Linear})
    config = config.model_copy(update={"model": model})

    def weights():
        towerline.preprocess(config)
        towerline.train(config)
        stored = read_weights(TrainingRecord.latest(config.output).file("weights"))
        own = [path for path in stored if path.startswith(("query/encoder", "item_tower"))]
        return np.concatenate([stored[path].ravel() for path in own])

    first = weights()
    shutil.move(tmp_path / "2024-01-08.csv", tmp_path / "events")
    second = weights()
    assert len(first) > 1000 and 0 < np.abs(second - first).max() < 0.1  # It went on from there.
    towerline.export(config)  # Its gate compares the saved model with the trainer.
    recommender = towerline.Recommender.load(config)
    assert len(recommender.recommend(history=["i1", "i2"])) == len(recommender.recommend()) == 10
    assert recommender.embed_query(history=["i1", "i2"]) != recommender.embed_query(
        history=["i2", "i1"]
    )

    before = config_fingerprint(config)
    (tmp_path / "attention.py").write_text(blocks["python"] + "# edited")
    assert config_fingerprint(config) != before


@pytest.mark.parametrize("name", ["nowhere.py:Encoder", "nowhere:Encoder", "json:Encoder"])
def test_a_layer_that_cannot_be_found_is_named(build, name):
    with pytest.raises(towerline.UserError, match=name):
        TwoTower.of(Settings.of(encoder=name), build.entities("i", 3), build.entities("u", 3))
