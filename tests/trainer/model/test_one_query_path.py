"""Training, evaluation and the export must read one query in the same way."""

import numpy as np
import pandas as pd
import pytest
import tensorflow as tf

import towerline
from trainer.inputs.history import PAST_ITEMS, History, model_inputs
from trainer.inputs.queries import held_out
from trainer.model.frozen import FrozenTowers
from trainer.settings import choose
from trainer.training.batching import batches
from trainer.training.distribution import cluster
from trainer.training.learner import Learner
from trainer.training.monitor import Monitor
from transforms.dataset import Dataset

CONFIG = """
log: {path: log.csv, user: user, item: item, time: time, seed_item: seed, event: event,
      context: {device: {type: categorical}}}
exclude_seen: false
model: {dimensions: 8}
output: run
"""


@pytest.fixture(scope="module")
def project(tmp_path_factory):
    """One user has more events and more distinct items than a query reads. Baskets share a time."""
    folder, rng, size = tmp_path_factory.mktemp("parity"), np.random.default_rng(0), 4000
    log = pd.DataFrame(
        {
            "user": rng.choice(["heavy", "a", "b", "c"], size, p=[0.85, 0.05, 0.05, 0.05]),
            "item": [f"i{n}" for n in rng.integers(1600, size=size)],
            "seed": [f"i{n}" for n in rng.integers(50, size=size)],
            "event": rng.choice(["view", "buy"], size),
            "device": rng.choice(["tv", "phone"], size),
            "time": 1_700_000_000 + 100 * np.sort(rng.integers(2000, size=size)),
        }
    )
    log.to_csv(folder / "log.csv", index=False)
    (folder / "config.yaml").write_text(CONFIG)
    config = towerline.load(folder / "config.yaml")
    towerline.preprocess(config)
    dataset = Dataset.open(config.output)
    learner = Learner(dataset, choose(config, dataset), True, cluster(), Monitor(None))
    learner.count_until(dataset.test_from)
    learner.train(next(learner.read(0, dataset.test_from)), "train")
    return dataset, learner


def test_all_three_give_the_same_vectors(project):
    dataset, learner = project
    model, end = learner.model, dataset.days[-1].last_time + 1
    (buffer,) = learner.read(dataset.test_from, end)
    everything = learner.settings.model_copy(update={"batch_size": len(buffer)})
    order = np.arange(len(buffer))
    (batch,) = batches(buffer, order, everything, learner.counts, learner.pasts, learner.rng())
    in_training = model.query_vectors(batch.query, learner.optimiser._events)

    queries = held_out(dataset, dataset.test_from, end, False, 10_000, 0)
    np.testing.assert_allclose(model.query_vectors(*model_inputs(queries)), in_training, atol=1e-5)

    # A caller's request, made from the log by plain loops.
    items, users, events = dataset.ids("items"), dataset.ids("users"), dataset.interactions()
    names, types = np.array(items.to_pylist()), np.array(dataset.event_types)
    earlier = [
        (events.user == u) & (events.time < t)
        for u, t in zip(queries.user, queries.time, strict=True)
    ]
    history, history_events = (
        tf.ragged.constant([column[rows].tolist() for rows in earlier]).to_tensor("")
        for column in (names[events.item], types[events.event])
    )
    assert history.shape[1] > 3000 and len(set(history.numpy().ravel())) > PAST_ITEMS + 100
    bags = queries.context
    context = tuple(
        tf.RaggedTensor.from_row_splits(c, bags.splits) for c in (bags.values, bags.weights)
    )
    towers = FrozenTowers(model, items, users, dataset.event_types)
    request = users.take(queries.user).to_pylist(), history, names[queries.seed_item], context
    np.testing.assert_allclose(towers.read(*request, history_events).vector, in_training, atol=1e-5)
    assert not np.allclose(towers.read(*request).vector, in_training, atol=1e-3)


def test_the_oldest_examples_of_a_log_have_their_past_too(project):
    dataset, learner = project
    events = dataset.interactions()
    rows = np.arange(0, len(events.user), 97)
    spans = learner.pasts.before(events.user[rows], events.time[rows])
    splits, items = History(learner.optimiser._events, *spans).distinct()
    for row, found in zip(rows, np.split(items, splits[1:-1]), strict=True):
        earlier = events.item[(events.user == events.user[row]) & (events.time < events.time[row])]
        assert found.tolist() == list(dict.fromkeys(earlier))[-PAST_ITEMS:]
