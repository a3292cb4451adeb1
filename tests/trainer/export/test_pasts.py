"""`recommend_user`, and the pasts that it reads."""

import shutil
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
import tensorflow as tf
from hypothesis import given
from hypothesis import strategies as st

import towerline
from configs.config import Config
from configs.errors import UserError
from configs.sections.serving import Publish
from trainer.export.assembly import second_stage
from trainer.export.model.users import StoredPasts
from trainer.export.requests import as_ids, padded
from trainer.export.stage import export
from trainer.ranking.context import OWN_EVENTS
from trainer.records.training import TrainingRecord
from transforms.dataset import Dataset
from transforms.served import Served
from transforms.storage import versions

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


@pytest.fixture(scope="module")
def grocer(tmp_path_factory):
    """Views and repeat purchases. The user `heavy` has more events than the model reads."""
    folder, rng = tmp_path_factory.mktemp("grocer"), np.random.default_rng(0)
    user = rng.permutation(np.append(np.zeros(OWN_EVENTS + 400, int), np.arange(3000) % 60 + 1))
    own = rng.integers(900, size=(61, 8))[user, rng.integers(8, size=len(user))]
    log = pd.DataFrame(
        {
            "user": np.where(user == 0, "heavy", user.astype(str)),
            "item": np.where(rng.random(len(user)) < 0.7, own, rng.integers(900, size=len(user))),
            "kind": rng.choice(["view", "buy"], len(user)),
            "time": 1.7e9 + 200 * np.arange(len(user)),
        }
    ).astype({"item": str})
    log.to_csv(folder / "log.csv", index=False)
    columns = {"user": "user", "item": "item", "time": "time", "event": "kind"}
    config = Config.model_validate(
        {
            "log": {"path": str(folder / "log.csv"), **columns},
            "exclude_seen": False,
            "model": {"dimensions": 8},
            "train": {"epochs": 1},
            "output": str(folder / "run"),
        }
    )
    towerline.preprocess(config), towerline.train(config), export(config)
    return config, log


def test_long_pasts_with_event_types_reach_the_second_stage(grocer, tmp_path):
    config, log = grocer
    model, users = Served(versions.newest(config.output), optimised=False), ["heavy", "7"]
    own = [log[log.user == user] for user in users]
    request = {"user_id": users, "k": [20, 20]}

    def answer(signature, name, items, kinds):
        return model.call(signature, request | {name: items, f"{name}_events": kinds})

    def whole(more=(), kinds=lambda events: list(events.kind)):
        items = [[*events.item, *more[:1]] for events in own]
        return answer("recommend_filtered", "history", items, [[*kinds(e), *more[1:]] for e in own])

    by_id = answer("recommend_user", "recent", [["5"]] * 2, [["buy"]] * 2)
    np.testing.assert_array_equal(by_id["item_ids"], whole(("5", "buy"))["item_ids"])
    np.testing.assert_allclose(by_id["scores"], whole(("5", "buy"))["scores"], atol=1e-4)
    assert not np.allclose(whole()["scores"], whole(kinds=lambda e: ["view"] * len(e))["scores"])
    assert second_stage(TrainingRecord.latest(config.output))
    assert by_id["item_ids"][1, 0].decode() in set(own[1].item)
    with pytest.raises(UserError, match="`recent_events` must have one entry"):
        answer("recommend_user", "recent", [["5", "6"]] * 2, [["buy"]] * 2)

    towerline.batch(config, tmp_path, k=20)
    listed = pd.read_parquet(tmp_path).query("user == 'heavy'")
    np.testing.assert_allclose(listed.score, whole()["scores"][0], atol=1e-4)


def test_a_number_with_a_point_is_the_same_user_and_the_same_item(grocer):
    model = Served(versions.newest(grocer[0].output), optimised=False)
    best = model.call("recommend_user", {"user_id": ["7"], "k": [1]})["item_ids"][0, 0].decode()
    request = {
        "user_id": ["7", "7.0"],
        "recent": [["5"], ["5.0e0"]],
        "recent_events": [["buy"], [" buy"]],
        "exclude": [[best], [f"{best},00"]],
        "k": [20],
    }
    answer = model.call("recommend_user", request)
    np.testing.assert_array_equal(*answer["item_ids"])
    np.testing.assert_allclose(*answer["scores"], atol=1e-4)


def test_an_erased_past_leaves_the_model_and_a_setting_leaves_all_out(grocer, tmp_path):
    def stored_entries(config):
        shapes = tf.train.load_checkpoint(f"{versions.newest(config.output)}/variables/variables")
        names = [n for n, t in shapes.get_variable_to_dtype_map().items() if t == tf.uint8]
        return sum(shapes.get_tensor(name).size - 1 for name in names)  # They are the event types.

    output = shutil.copytree(grocer[0].output, str(tmp_path / "run"))
    config = grocer[0].model_copy(update={"output": output})
    assert stored_entries(config) > 3000 + OWN_EVENTS
    towerline.erase(config, ["heavy"])
    assert stored_entries(config) == 3000 and len(versions.published(output)) == 1

    config = config.model_copy(update={"publish": Publish(pasts=False)})
    towerline.export(config)
    assert stored_entries(config) == 0
    assert "recommend_user" not in Served(versions.newest(output), optimised=False).signatures
