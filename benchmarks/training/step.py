"""One training step: batch 4,096 plus 1,024 uniform negatives, 1M items, 20-item histories."""

import numpy as np
import pyarrow as pa
import tensorflow as tf

from benchmarks.timing import median_seconds
from benchmarks.training.stock import TEMPERATURE, WIDTH, StockModel
from trainer.inputs.batch import Asked, Batch, Lists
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
    batches = [_batch(rng.integers(USERS, size=SIZE, dtype=np.int32), rows) for rows in drawn]

    settings = Settings(
        paper=True,
        dimensions=WIDTH,
        temperature=TEMPERATURE,
        uniform_negatives=UNIFORM,
        history=history,
    )
    model = TwoTower(settings, _entities(items), _entities(USERS))
    for table in (model.items, model.users):
        table.admit(np.full(table.size, settings.min_count), inherit=False)
    ours = Optimiser(model, cluster())

    stock = StockModel(USERS, tf.constant(1 - (1 - share) ** SIZE, tf.float32), UNIFORM)
    step = tf.function(stock.train_step)
    inputs = [
        {
            "user": tf.constant(b.asked.user),
            "item": tf.constant(b.item),
            "history": b.asked.history.ragged(),
        }
        for b in batches
    ]
    ways = (lambda: ours.learn(batches), lambda: [step(each) for each in inputs])
    turns = [[median_seconds(way, 1) for way in ways] for _ in range(1 + TURNS)]
    ours_ms, stock_ms = 1000 * np.median(turns[1:], 0) / STEPS
    return {"TFRS ms": stock_ms, "towerline ms": ours_ms, "Ratio": stock_ms / ours_ms}


def _entities(count: int) -> Entities:
    none = np.zeros(0, np.int32)
    ids = pa.array(np.arange(count)).cast(pa.large_string())
    return Entities(ids, Bags(np.zeros(count + 1, np.int64), none, np.float32(none), 0))


def _batch(user: np.ndarray, rows: np.ndarray) -> Batch:
    """The last column of `rows` is the target, and the rest the history."""
    history = Lists(np.arange(SIZE + 1, dtype=np.int32) * (rows.shape[1] - 1), rows[:, :-1].ravel())
    nobody, ones, none = np.full(SIZE, -1, np.int32), np.ones(SIZE, np.float32), Lists.empty(SIZE)
    asked = Asked(user, nobody, history, none, none, Lists.empty(SIZE, np.float32))
    return Batch(asked, rows[:, -1].copy(), ones, ones > 0, nobody + 1, nobody)
