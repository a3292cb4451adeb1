"""Training on a stored data set: the cost of reading shards, and the time to a given recall."""

import time
from collections.abc import Iterator

import numpy as np
import tensorflow as tf

from benchmarks.training.stock import StockModel
from configs.config import Config
from trainer import settings
from trainer.batching import batches
from trainer.distribution import cluster
from trainer.evaluation.ranking import ranks, recall
from trainer.learner import Learner
from trainer.monitor import Monitor
from transforms.dataset import Dataset

STOCK_BATCH, STOCK_UNIFORM, STOCK_EPOCHS = 1024, 256, 12
CHECKS_AN_EPOCH = 8


def feeding(config: Config) -> dict[str, object]:
    """An epoch from the shards on disk, beside the same steps on batches that wait in memory."""
    learner = _learner(config)
    span = (0, learner.dataset.validation_from)
    ready = []
    for buffer in learner.read(*span):
        rng = learner.rng(0)
        order = rng.permutation(len(buffer))
        ready += batches(buffer, order, learner.settings, learner.popularity, learner.pasts, rng)
    learner.optimiser.learn(ready[:20])
    start = time.perf_counter()
    learner.optimiser.learn(ready)
    middle = time.perf_counter()
    for buffer in learner.read(*span, learner.rng(1)):
        learner.learn(buffer, "train")
    memory, shards = middle - start, time.perf_counter() - middle
    return {"In memory s": memory, "From shards s": shards, "Ratio": memory / shards}


def race(config: Config) -> dict[str, object]:
    """Seconds from stored shards to the stock model's best validation Recall@100, scoring aside."""
    stock_seconds, best = max(_stock_curve(config), key=lambda point: point[1])
    seconds = next((at for at, reached in _our_curve(config) if reached >= best), np.inf)
    timing = {"TFRS s": stock_seconds, "towerline s": seconds, "Ratio": stock_seconds / seconds}
    return {"Recall@100": best} | timing


def _learner(config: Config) -> Learner:
    dataset = Dataset.open(config.output)
    learner = Learner(dataset, settings.choose(config, dataset), False, cluster(), Monitor(None))
    learner.survey(dataset.validation_from)
    learner.expect(learner.inclusion())
    return learner


def _our_curve(config: Config) -> Iterator[tuple[float, float]]:
    start = time.perf_counter()
    learner = _learner(config)
    dataset = learner.dataset
    (buffer,) = learner.read(0, dataset.validation_from)
    seconds = time.perf_counter() - start
    queries = learner.queries(dataset.validation_from, dataset.test_from, 8000)
    for epoch in range(learner.settings.epochs):
        for rows in np.array_split(learner.rng(epoch).permutation(len(buffer)), CHECKS_AN_EPOCH):
            start = time.perf_counter()
            learner.learn(buffer.take(rows), "train")
            seconds += time.perf_counter() - start
            yield seconds, recall(learner.ranks(queries, learner.vectors(queries)), 100)


def _stock_curve(config: Config) -> Iterator[tuple[float, float]]:
    """The stock model gets the same examples and features, already in memory."""
    learner = _learner(config)
    dataset, bags = learner.dataset, learner.dataset.catalogue().features
    (buffer,) = learner.read(0, dataset.validation_from)
    queries = learner.queries(dataset.validation_from, dataset.test_from, 8000)
    splits, items = queries.histories(dataset.history)
    history = buffer["history"]
    columns = {
        "user": tf.constant(buffer["user"].to_numpy()),
        "item": tf.constant(buffer["item"].to_numpy()),
        "history": tf.RaggedTensor.from_row_splits(
            history.values.to_numpy(), history.offsets.to_numpy()
        ),
    }
    data = tf.data.Dataset.range(len(buffer)).shuffle(len(buffer), seed=0).batch(STOCK_BATCH)
    data = data.map(lambda rows: {k: tf.gather(v, rows) for k, v in columns.items()}).prefetch(2)
    counts = learner.popularity.item_counts
    chance = tf.constant(1 - (1 - counts / counts.sum()) ** STOCK_BATCH, tf.float32)
    tokens = tf.RaggedTensor.from_row_splits(bags.values, bags.splits)
    model = StockModel(learner.model.users.size, chance, STOCK_UNIFORM, tokens)
    seconds = 0.0
    for _ in range(STOCK_EPOCHS):
        start = time.perf_counter()
        model.fit(data, verbose=0)
        seconds += time.perf_counter() - start
        asked = model.queries(queries.user, tf.RaggedTensor.from_row_splits(items, splits))
        vectors = asked.numpy(), model.candidates(tf.range(len(counts))).numpy()
        yield seconds, recall(ranks(*vectors, queries, learner.active, True, 100), 100)
