"""After an erasure, no file that towerline wrote names the user, and no served model knows them."""

import shutil
from pathlib import Path
from unittest.mock import Mock

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import towerline
from configs.sections.training import Model, Train
from pipeline.events.blocklist import Blocklist
from pipeline.events.swapped import erased_rows
from trainer.export.assembly import assemble
from trainer.export.release import publishing
from trainer.records import checkpoints
from trainer.records.export import Export
from trainer.records.training import TrainingRecord
from transforms.dataset import Dataset
from transforms.hashing import hash_column
from transforms.storage import versions
from transforms.storage.arrays import read_arrays

ADA, USER = "ada@x.org", "u123"
SWAPPED = {"user": "item", "item": "user"}


def files_naming(user, folder):
    def content(path):
        is_table = path.suffix == ".parquet"  # A category that no row uses is printed too.
        columns = pq.read_table(path).to_pandas().items() if is_table else ()
        return path.read_bytes() + str([(list(c), repr(c.dtype)) for _, c in columns]).encode()

    stored = filter(Path.is_file, Path(folder).rglob("*"))
    return [path for path in stored if user.encode() in content(path)]


def events_of(days, users, items):
    def day(number):
        random = np.random.default_rng(number)
        time = pd.Timestamp("2024-01-01") + pd.to_timedelta(number * 1440 + np.arange(200), "min")
        chosen = {"user": random.choice(users, 200), "item": random.choice(items, 200)}
        return pd.DataFrame(chosen | {"time": time})

    return pd.concat(map(day, days), ignore_index=True)


def config_in(folder):
    return {"log": {"user": "user", "item": "item", "time": "time"}, "output": folder / "run"}


def test_saved_frames_and_a_swapped_day_lose_the_user_for_good(tmp_path):
    users, items = [ADA, *(f"u{n}" for n in range(19))], [f"i{n}" for n in range(30)]
    busy = events_of([4], [ADA] * 20 + users, items).rename(columns=SWAPPED)
    busy.loc[:9, "time"] = None
    log = pd.concat([events_of(range(4), users, items), busy]).astype({"user": "category"})
    config = config_in(tmp_path) | {"users": {"id": "id"}, "items": {"id": "item"}}
    frames = {"users": pd.DataFrame({"id": users}), "items": log[:800]}
    towerline.preprocess(config, log=log[:800], **frames)
    with pytest.raises(towerline.DataHeld, match=ADA):
        towerline.preprocess(config, log=log, **frames)
    naming = {path.name for path in files_naming(ADA, tmp_path)}
    assert {"log.parquet", "users.parquet", "manifest.json", "set_aside.csv"} <= naming

    towerline.erase(config, [ADA])
    assert files_naming(ADA, tmp_path) == []
    assert towerline.preprocess(config) == towerline.preprocess(config, log=log, **frames) == {}

    later = events_of([5], users, items)
    towerline.preprocess(config, log=pd.concat([log, later]), **frames)
    manifest = Dataset.open(str(tmp_path / "run")).manifest
    assert files_naming(ADA, tmp_path) == [] and "superseded" not in manifest.rows_set_aside
    assert manifest.rows_used == sum(pd.concat([log[:800], later]).user != ADA)


def test_erasing_user_5_spares_item_5(tmp_path):
    users, items, output = range(20), range(100), str(tmp_path / "run")
    towerline.preprocess(config_in(tmp_path), log=events_of(range(4), users, items))
    blocklist = Blocklist(hashes=hash_column(pa.array(["5"])).tolist())

    def erased(events, is_used):
        rows = pa.table(events[["user", "item"]].astype(str).assign(day=events.time.dt.day))
        return erased_rows(rows, blocklist, output, is_used).tolist()

    usual, newcomers = events_of([4], users, items), events_of([5], range(20, 60), items)
    swapped = events_of([6], users, items).rename(columns=SWAPPED)
    log = pd.concat([usual, newcomers, swapped])
    assert all((day.item == 5).any() for day in (usual, newcomers, swapped))
    assert erased(log, is_used=True) == list(log.user == 5)
    theirs = (log.user == 5) | ((log.item == 5) & (log.time >= swapped.time.min()))
    assert erased(log, is_used=False) == list(theirs)

    with pytest.raises(towerline.DataHeld):
        towerline.preprocess(config_in(tmp_path), log=pd.concat([usual, swapped]))
    towerline.erase(config_in(tmp_path), ["5"])
    for folder in ("run/events", "run-frames"):
        stored = pd.concat(map(pd.read_parquet, (tmp_path / folder).glob("*.parquet")))
        stored = stored[pd.to_datetime(stored.time, unit="us") >= usual.time.min()]
        assert sum(stored.item.astype(int) == 5) == sum((usual.item == 5) & (usual.user != 5))


@pytest.fixture(scope="module")
def worse(finished_run, tmp_path_factory):
    """An output folder whose latest checkpoint is far worse than the served one."""
    output = shutil.copytree(finished_run.output, tmp_path_factory.mktemp("worse") / "output")
    settings = {"model": Model(preset="paper", dimensions=2), "train": Train(epochs=1)}
    config = finished_run.model_copy(update=settings | {"output": str(output)})
    towerline.train(config)
    return config


@pytest.fixture
def config(worse, tmp_path):
    return worse.model_copy(update={"output": str(shutil.copytree(worse.output, tmp_path / "o"))})


def served_checkpoint(config):
    return checkpoints.of(config.output, Export.latest(config.output))


def test_a_refused_model_and_a_kill_leave_the_served_one_without_the_user(config, monkeypatch):
    good, identity = served_checkpoint(config), Dataset.open(config.output).ids("users").index(USER)
    before = read_arrays(good.file("weights"))

    listed = Path(versions.newest(config.output), versions.ITEMS)
    pq.write_table(pq.read_table(listed)[10:], listed)  # As if ten items had come since.

    def killed(*_):
        raise KeyboardInterrupt

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(publishing, "tidy", killed)
        towerline.erase(config, [USER])
    towerline.erase(config, [USER])

    assert files_naming(USER, config.output) == [] and versions.published(config.output) == [2]
    assert "model of version 1, without" in Export.latest(config.output).comparison
    after = read_arrays(served_checkpoint(config).file("weights"))
    np.testing.assert_array_equal(after["items/table"], before["items/table"])
    row = good.settings.hash_buckets + identity.as_py()
    assert before["users/table"][row].any() and not after["users/table"][row].any()
    assert not Path(good.file("weights")).exists()
    assert Export.latest(config.output).search.items == 140
    days = {day.name: (day.examples, day.fingerprint) for day in Dataset.open(config.output).days}
    assert served_checkpoint(config).days == days != good.days  # Or a rollback would hold them.


def test_without_its_checkpoint_the_served_model_gives_way_to_any_other(config, monkeypatch):
    Path(served_checkpoint(config).file("weights")).unlink()

    def only_exact(config, *arguments):
        if config.index.kind != "exact":
            raise towerline.PublishRefused("the index misses its recall.")
        return assemble(config, *arguments)

    monkeypatch.setattr("trainer.export.stage.assemble", only_exact)
    towerline.erase(config, [USER])
    assert files_naming(USER, config.output) == []
    assert Export.latest(config.output).is_from(TrainingRecord.latest(config.output))


def test_after_a_rollback_even_failed_training_leaves_them_unserved(config, monkeypatch):
    good, bad = served_checkpoint(config), TrainingRecord.latest(config.output)
    record = Export.latest(config.output)
    with versions.staging(config.output) as staged:
        versions.copy(versions.newest(config.output), str(staged))
        changes = {"version": 2, "model": 2, "checkpoint": bad.fingerprint}
        publishing.publish(staged, record.model_copy(update=changes), config)
    towerline.rollback(config)

    for failure in (MemoryError, towerline.UserError):  # The second finds the user gone.
        monkeypatch.setattr("trainer.training.stage.fit", Mock(side_effect=failure("No model.")))
        with pytest.raises(failure, match="No model"):
            towerline.erase(config, [USER])
        assert files_naming(USER, config.output) == []
    assert served_checkpoint(config).parent == good.fingerprint
