"""One training step: batch 4,096 plus 1,024 uniform negatives, 1M items, 20-item histories."""

import numpy as np
import pyarrow as pa
import tensorflow as tf

from benchmarks.timing import median_seconds
from benchmarks.training.stock import TEMPERATURE, WIDTH, StockModel
from trainer.inputs.batch import Batch, QueryInputs
from trainer.inputs.history import Events
from trainer.model.two_tower import TwoTower
from trainer.settings import Settings
from trainer.training.distribution import cluster
from trainer.training.optimiser import Optimiser
from transforms.columns import Bags, Entities

SIZE, UNIFORM, USERS, STEPS = 4096, 1024, 100_000, 8
TURNS = 7  # So that a busy moment hits both.
SHAPES = {  # items, the Zipf exponent of popularity, history
    "Zipf popularity": (1_000_000, 1.0, 20),
    "Flat popularity": (1_000_000, 0.0, 20),
    "Histories of 100": (1_000_000, 1.0, 100),
    "10,000 items": (10_000, 1.0, 20),
}


def compare(items: int, skew: float, history: int) -> dict[str, object]:
    rng = np.random.default_rng(0)
    share = rng.permutation(np.arange(1, items + 1) ** -skew)
    share /= share.sum()
    drawn = rng.choice(items, (STEPS, SIZE, history + 1), p=share).astype(np.int32)
    users = rng.integers(USERS, size=(STEPS, SIZE), dtype=np.int32)
    ends = np.arange(1, STEPS * SIZE + 1, dtype=np.int32).reshape(STEPS, SIZE) * history
    batches = list(map(_batch, users, ends - history, ends, drawn[:, :, -1].copy()))
    events = Events.of(np.repeat(ends, history), drawn[:, :, :-1].ravel())
    settings = Settings.of(
        "paper",
        dimensions=WIDTH,
        temperature=TEMPERATURE,
        uniform_negatives=UNIFORM,
        history=history,
    )
    model = TwoTower.of(settings, _entities(items), _entities(USERS))
    for table in (model.items, model.users):
        table.assign_rows(np.full(table.size, settings.min_count), inherit=False)
    ours = Optimiser(model, events, cluster())

    stock = StockModel(USERS, tf.constant(1 - (1 - share) ** SIZE, tf.float32), UNIFORM)
    step = tf.function(stock.train_step)
    inputs = [
        {
            "user": tf.constant(user),
            "item": tf.constant(rows[:, -1]),
            "history": tf.RaggedTensor.from_row_lengths(rows[:, :-1].ravel(), [history] * SIZE),
        }
        for user, rows in zip(users, drawn, strict=True)
    ]
    ways = (lambda: ours.train(batches), lambda: [step(each) for each in inputs])
    turns = [[median_seconds(way, 1) for way in ways] for _ in range(1 + TURNS)]
    ours_ms, stock_ms = 1000 * np.median(turns[1:], 0) / STEPS
    return {"TFRS ms": stock_ms, "towerline ms": ours_ms, "Ratio": stock_ms / ours_ms}


def _entities(count: int) -> Entities:
    none = np.zeros(0, np.int32)
    ids = pa.array(np.arange(count)).cast(pa.large_string())
    return Entities(ids, Bags(np.zeros(count + 1, np.int64), none, np.float32(none), 0))


def _batch(user: np.ndarray, start: np.ndarray, stop: np.ndarray, item: np.ndarray) -> Batch:
    strangers, ones = QueryInputs.of_strangers(SIZE), np.ones(SIZE, np.float32)
    query = strangers._replace(user=user, start=start, stop=stop)
    return Batch(query, item, ones, ones > 0, strangers.start, strangers.user)
