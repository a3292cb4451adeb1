"""A precomputed embedding, from a file's cells to the exported model."""

import numpy as np
import pandas as pd
import pytest
import tensorflow as tf

import towerline
from configs.errors import UserError
from towerline.simulate import simulate
from transforms.dataset import Dataset
from transforms.features.graph import FeatureTransform

ITEMS, NEW, WIDTH = 200, 40, 300


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    """Only their vectors tell the topic of the last items, which have no events."""
    folder = tmp_path_factory.mktemp("vectors")
    world = simulate(folder, events=8000, users=200, items=ITEMS, days=4, topics=8, focus=1)
    random = np.random.default_rng(0)
    topic = np.arange(ITEMS + NEW) % 8
    vectors = 5 + random.normal(size=(8, WIDTH))[topic] + random.normal(size=(len(topic), WIDTH))
    items = {"item_id": [f"i{n}" for n in range(len(topic))], "embedding": [None, *vectors[1:]]}
    pd.DataFrame(items).to_parquet(folder / "items.parquet")
    described = "items={path: items.parquet, id: item_id, features: {embedding: {type: vector}}}"
    config = towerline.load(folder / "config.yaml", [described, "train.epochs=4"])
    towerline.preprocess(config)
    return config, world, vectors


def test_an_item_with_no_events_is_placed_by_its_vector(site):
    config, world, vectors = site
    towerline.train(config)
    towerline.export(config)
    recommender = towerline.Recommender.load(config)
    known = [recommender.embed_item(f"i{n}", {"embedding": [*vectors[n]]}) for n in range(1, 41)]
    for n in range(ITEMS, ITEMS + 8):
        stranger = recommender.embed_item("never met", {"embedding": [*vectors[n]]})
        assert world.topic[1 + np.argmax(np.array(known)[:, :-1] @ stranger[:-1])] == n % 8
    known_ids = [f"i{n}" for n in range(ITEMS)]
    found = recommender.recommend(history=known_ids[3::8][:6], exclude=known_ids, k=5)
    assert [int(each.item[1:]) % 8 for each in found] == [3] * 5


def test_a_request_gets_the_stored_weights_and_a_clear_refusal(site):
    dataset, vectors = Dataset.open(site[0].output), site[2].astype(np.float32)
    transform, catalogue = FeatureTransform(dataset, "items"), dataset.catalogue()
    assert transform.input_specs == {"embedding": tf.TensorSpec([None, None], tf.float32)}
    _, weights = transform({"embedding": [vectors[1], [np.nan] * WIDTH, [0.0] * WIDTH]})
    at, bags = catalogue.ids.to_pylist().index("i1"), catalogue.features
    assert weights.row_lengths().numpy().tolist() == [32, 0, 0]
    np.testing.assert_allclose(
        weights[0], bags.weights[slice(*bags.splits[at : at + 2])], atol=1e-4
    )
    assert 0.5 < np.linalg.norm(weights[0]) < 1.2
    assert not transform({"embedding": np.zeros((1, 0), np.float32)})[1].values.numpy().size
    with pytest.raises(tf.errors.InvalidArgumentError, match="as many numbers"):
        transform({"embedding": [[1.0, 2.0]]})


def test_a_context_vector_keeps_its_distances_and_its_length(shop):
    def write(day, cells):
        rows = [(*event, cells[n % len(cells)]) for n, event in enumerate(shop.day(day))]
        shop.write(f"{day}.csv", rows, ["user", "item", "time", "clicked", "at"])

    context = {"context": {"at": {"type": "vector"}}}
    write(0, ["[1, 1]", "[1, 4]", "[5, 1]", ""])
    _, weights = FeatureTransform(shop.run(log=context), "context")(
        {"at": [[1, 1], [1, 4], [5, 1]]}
    )
    a, b, c = weights.numpy()
    assert np.linalg.norm(a - b) / np.linalg.norm(a - c) == pytest.approx(3 / 4, rel=1e-3)
    write(1, ["[1, 2, 3]"])
    with pytest.raises(UserError, match=r"`at` needs as many numbers.*: 2\."):
        shop.run(log=context)
