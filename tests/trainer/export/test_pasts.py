"""`recommend_user`, and the pasts that it reads."""

from types import SimpleNamespace

import numpy as np
import tensorflow as tf
from hypothesis import given
from hypothesis import strategies as st

from trainer.export.model.pasts import StoredPasts
from transforms.dataset import Dataset
from transforms.served import as_ids, padded

LATEST = 3
an_event = st.tuples(st.integers(0, 5), st.integers(0, 2))


@given(users=st.lists(st.lists(an_event, max_size=25), max_size=4))
def test_a_past_is_the_latest_events_after_the_first_of_each_older_item(users):
    items, types = np.array([pair for own in users for pair in own], np.int32).reshape(-1, 2).T
    pasts = SimpleNamespace(splits=np.cumsum([0, *map(len, users)]), items=items, types=types)
    stored = StoredPasts(pasts, LATEST).of(tf.range(-1, len(users) + 1))
    for own, *row in zip(
        [[], *users, []], *(part.numpy().tolist() for part in stored), strict=True
    ):
        firsts = [pair for n, pair in enumerate(own[:-LATEST]) if pair[0] not in dict(own[:n])]
        kept = [pair for pair in zip(*row, strict=True) if pair != (-1, -1)]
        assert kept == firsts + own[-LATEST:]


def test_the_answer_equals_that_for_the_whole_history(finished_run, model):
    dataset = Dataset.open(finished_run.output)
    users = np.arange(-1, len(dataset.ids("users")))
    history = as_ids(dataset.ids("items"), padded(*dataset.pasts(users)))
    recent = np.array([[b"i3", b"", b"new"], [b"", b"", b""]], object)[users % 2]
    request = {
        "user_id": as_ids(dataset.ids("users"), users),
        "k": users % 120,
        "exclude": [["i1"]] * len(users),
        "require": [["price>10"] * (user % 3 == 0) for user in users.tolist()],
    }
    by_id = model.call("recommend_user", request | {"recent": recent})
    whole = model.call("recommend_filtered", request | {"history": np.hstack([history, recent])})
    np.testing.assert_array_equal(by_id["item_ids"], whole["item_ids"])
    np.testing.assert_allclose(by_id["scores"], whole["scores"], atol=1e-6)
    assert by_id["item_ids"][2:120, 0].all()
    assert not any(
        {*own} & {*row} - {b""} for own, row in zip(history, by_id["item_ids"], strict=True)
    )
