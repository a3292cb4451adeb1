from types import SimpleNamespace

import numpy as np
import pyarrow as pa
import pytest

from trainer.inputs.batch import Batch, QueryInputs
from trainer.inputs.history import Events
from transforms.columns import Bags, Entities


def lists(rows, kind=np.int32):
    splits = np.cumsum([0, *map(len, rows)], dtype=np.int32)
    return SimpleNamespace(
        splits=splits, values=np.array([value for row in rows for value in row], kind)
    )


def entities(prefix, count, features=None):
    """`features` has a dict from feature index to weight for each entity."""
    ids = pa.array([f"{prefix}{number}" for number in range(count)], pa.large_string())
    rows = features or [{}] * count
    values, weights = lists(rows), lists([row.values() for row in rows], np.float32)
    size = values.values.max(initial=-1) + 1
    return Entities(ids, Bags(values.splits, values.values, weights.values, size))


def batch(histories, items=None, users=None):
    """A batch, and the events that it points to."""
    size, flat = len(histories), lists(histories)
    query = QueryInputs.of_strangers(size)._replace(start=flat.splits[:-1], stop=flat.splits[1:])
    nobody = query.user
    query = query._replace(user=nobody if users is None else np.int32(users))
    events = Events.of(
        np.repeat(np.arange(size, dtype=np.int32), np.diff(flat.splits)), flat.values
    )
    items, ones = np.int32(items or [0] * size), np.ones(size, np.float32)
    return Batch(query, items, ones, ones > 0, np.zeros(size, np.int32), nobody), events


@pytest.fixture(scope="session")
def build():
    """Builders of small inputs, as attributes."""
    return SimpleNamespace(entities=entities, batch=batch)
