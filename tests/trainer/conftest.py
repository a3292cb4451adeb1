from types import SimpleNamespace

import numpy as np
import pyarrow as pa
import pytest

from trainer.inputs.batch import Asked, Batch, Lists
from transforms.columns import Bags, Entities


def lists(rows, kind=np.int32):
    splits = np.cumsum([0, *map(len, rows)], dtype=np.int32)
    return Lists(splits, np.array([value for row in rows for value in row], kind))


def entities(prefix, count, features=None):
    """`features` has a dict from feature index to weight for each entity."""
    ids = pa.array([f"{prefix}{number}" for number in range(count)], pa.large_string())
    rows = features or [{}] * count
    values, weights = lists(rows), lists([row.values() for row in rows], np.float32)
    size = values.values.max(initial=-1) + 1
    return Entities(ids, Bags(values.splits, values.values, weights.values, size))


def batch(histories, items=None, users=None):
    size = len(histories)
    nobody, nothing = np.full(size, -1, np.int32), [[]] * size
    users = nobody if users is None else np.int32(users)
    past = lists([sorted(set(history)) for history in histories])
    asked = Asked(users, nobody, lists(histories), past, lists(nothing), lists(nothing, np.float32))
    items = np.int32(items or [0] * size)
    ones = np.ones(size, np.float32)
    return Batch(asked, items, ones, ones > 0, np.zeros(size, np.int32), nobody)


@pytest.fixture(scope="session")
def build():
    """Builders of small inputs, as attributes."""
    return SimpleNamespace(entities=entities, batch=batch)
