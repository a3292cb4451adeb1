"""Training on a stored data set: the cost of reading shards, and the time to a given recall."""

import time
from collections.abc import Iterator
from functools import partial
from itertools import pairwise
from unittest.mock import patch

import numpy as np
import tensorflow as tf

from benchmarks.timing import median_seconds
from benchmarks.training.stock import StockModel
from configs.config import Config
from trainer import settings
from trainer.inputs import shards
from trainer.inputs.queries import held_out
from trainer.ranking.exact import ranks, recall
from trainer.training.batching import batches
from trainer.training.distribution import cluster
from trainer.training.epochs import TrainingDays
from trainer.training.learner import Learner
from trainer.training.monitor import Monitor
from trainer.training.ranker import Ranker
from transforms.arrays import windows
from transforms.dataset import Dataset

STOCK_BATCH, STOCK_UNIFORM, STOCK_EPOCHS = 1024, 256, 12
PATIENCE = 2  # epochs
FED_EPOCHS = 3
Curve = Iterator[tuple[float, float, float]]  # epochs, seconds, Recall@100


def feeding(config: Config) -> dict[str, object]:
    """Epochs from the shards on disk, beside the same steps on batches that wait in memory.

    A log that fits one buffer is read once. `Streamed` cuts it into 8, as a large log would be.
    """
    learner = new_learner(config)
    (buffer,) = learner.read(0, learner.dataset.validation_from)
    rng = learner.rng(0)
    order = rng.permutation(len(buffer))
    ready = list(batches(buffer, order, learner.settings, learner.counts, learner.pasts, rng))
    learner.optimiser.train(ready[:20])
    whole, streamed = TrainingDays(learner), TrainingDays(learner)

    def epoch(days: TrainingDays, buffer_bytes: int) -> None:
        with patch.object(shards, "BUFFER_BYTES", buffer_bytes):
            for each in days.buffers():
                learner.train(each, "train")

    ways = (
        partial(learner.optimiser.train, ready),
        partial(epoch, whole, shards.BUFFER_BYTES),
        partial(epoch, streamed, buffer.nbytes // 8),
    )
    seconds = np.sum([[median_seconds(way, 1) for way in ways] for _ in range(FED_EPOCHS)], 0)
    return {
        "Examples a second in memory": FED_EPOCHS * len(buffer) / seconds[0],
        "From shards": seconds[0] / seconds[1],
        "Streamed": seconds[0] / seconds[2],
    }


def race(config: Config) -> dict[str, object]:
    """Seconds from stored shards to the stock model's best validation Recall@100, scoring aside.

    Both read through towerline's reader, and are scored after the same numbers of examples.
    """
    best = (0.0, 0.0, 0.0)
    for point in _stock_curve(config):
        best = max(best, point, key=lambda each: each[2])
        if point[0] > best[0] + PATIENCE:
            break
    seconds = next((at for _, at, reached in _our_curve(config) if reached >= best[2]), np.inf)
    timing = {"TFRS s": best[1], "towerline s": seconds, "Ratio": best[1] / seconds}
    return {"Recall@100": best[2]} | timing


def new_learner(config: Config) -> Learner:
    dataset = Dataset.open(config.output)
    learner = Learner(dataset, settings.choose(config, dataset), False, cluster(), Monitor(None))
    learner.count_until(dataset.validation_from)
    learner.set_inclusion(learner.inclusion())
    return learner


def _stretches(examples: int, epochs: int) -> Iterator[tuple[float, np.ndarray]]:
    """Shuffled rows between two scorings, and the epochs by then. The first are the shortest."""
    rng = np.random.default_rng(0)
    for epoch in range(epochs):
        order = rng.permutation(examples)
        ends = np.arange(1, 5) / 4 if epoch else np.geomspace(1 / 64, 1, 13)
        for start, end in pairwise([0, *ends]):
            yield epoch + end, order[int(start * examples) : int(end * examples)]


def _our_curve(config: Config) -> Curve:
    start = time.perf_counter()
    learner = new_learner(config)
    dataset = learner.dataset
    (buffer,) = learner.read(0, dataset.validation_from)
    seconds = time.perf_counter() - start
    queries = learner.queries(dataset.validation_from, dataset.test_from, 8000)
    ranker = Ranker(learner)
    for epochs, rows in _stretches(len(buffer), learner.settings.epochs):
        seconds += median_seconds(lambda rows=rows: learner.train(buffer.take(rows), "train"), 1)
        yield epochs, seconds, recall(ranker.ranks(queries), 100)


def _stock_curve(config: Config) -> Curve:
    """The stock model gets the same examples and features."""
    dataset, start = Dataset.open(config.output), time.perf_counter()
    catalogue, users = dataset.catalogue(), len(dataset.ids("users"))
    (buffer,) = shards.read(dataset, settings.choose(config, dataset), 0, dataset.validation_from)
    bags, pasts = catalogue.features, dataset.user_pasts()
    starts, stops = pasts.before(buffer["user"].to_numpy(), buffer["time"].to_numpy())
    splits, at = windows(np.maximum(starts, stops - dataset.history), stops)
    columns = {
        "user": tf.constant(buffer["user"].to_numpy()),
        "item": tf.constant(buffer["item"].to_numpy()),
        "history": tf.RaggedTensor.from_row_splits(pasts.items[at], splits),
    }
    counts = np.bincount(buffer["item"], minlength=len(catalogue.ids))
    chance = tf.constant(1 - (1 - counts / counts.sum()) ** STOCK_BATCH, tf.float32)
    tokens = tf.RaggedTensor.from_row_splits(bags.values, bags.splits)
    model = StockModel(users, chance, STOCK_UNIFORM, tokens)
    seconds = time.perf_counter() - start

    @tf.function(input_signature=[tf.TensorSpec([None], tf.int64)])
    def step(rows: tf.Tensor) -> None:
        model.train_step({name: tf.gather(column, rows) for name, column in columns.items()})

    queries = held_out(dataset, dataset.validation_from, dataset.test_from, True, 8000, config.seed)
    splits, items = queries.histories(dataset.history)
    for epochs, rows in _stretches(len(buffer), STOCK_EPOCHS):
        start = time.perf_counter()
        for batch in np.array_split(rows, max(1, round(len(rows) / STOCK_BATCH))):
            step(batch)
        seconds += time.perf_counter() - start
        asked = model.queries(queries.user, tf.RaggedTensor.from_row_splits(items, splits))
        vectors = asked.numpy(), model.candidates(tf.range(len(counts))).numpy()
        yield epochs, seconds, recall(ranks(*vectors, queries, catalogue.active, True, 100), 100)
