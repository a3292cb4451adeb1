"""Publishing, pruning and rolling back, on a local disk and on an object store."""

import io
import os
import shutil
from pathlib import Path
from typing import ClassVar

import pandas as pd
import pytest
from apache_beam.io.filesystem import FileMetadata
from apache_beam.io.localfilesystem import LocalFileSystem

import towerline
from configs.errors import UserError
from configs.sections.serving import Index, Publish
from configs.sections.training import Data, Model
from pipeline.preprocess import decisions
from pipeline.preprocess.erase import erase
from trainer.export.release import publishing, rollback
from trainer.export.stage import export
from trainer.records import checkpoints
from trainer.records.export import Export
from trainer.records.training import TrainingRecord
from trainer.settings import config_fingerprint
from trainer.status import SURPLUS, export_pending, training_pending
from transforms.dataset import Dataset
from transforms.storage import versions


class Bucket(LocalFileSystem):
    """An object store that TensorFlow cannot read. It has no folders to rename."""

    objects: ClassVar[dict[str, bytes]] = {}
    changed = staticmethod(lambda: None)

    @classmethod
    def scheme(cls):
        return "bucket"

    def _list(self, prefix):
        return [
            FileMetadata(p, len(b), 1.0) for p, b in self.objects.items() if p.startswith(prefix)
        ]

    def has_dirs(self):
        return False

    def split(self, path):
        return tuple(path.rsplit("/", 1))

    def exists(self, path):
        return path in self.objects

    def create(self, path, *_, **__):
        class Upload(io.BytesIO):
            def close(self):
                if not self.closed:
                    Bucket.objects[path] = self.getvalue()
                    super().close()
                    Bucket.changed()

        return Upload()

    def open(self, path, *_, **__):
        return io.BytesIO(self.objects[path])

    def rename(self, sources, targets):
        for source, target in zip(sources, targets, strict=True):
            self.objects[target] = self.objects.pop(source)
            self.changed()

    def delete(self, paths):
        for path in paths:
            del self.objects[path]
            self.changed()


@pytest.fixture
def remote_run(small_run, monkeypatch):
    monkeypatch.setattr(Bucket, "objects", {})
    versions.copy(small_run.output, "bucket://shop/run")
    return small_run.model_copy(update={"output": "bucket://shop/run"})


def publish_copy(config, **changes):
    """Another model, as far as the records tell."""
    number = versions.next_number(config.output)
    record = Export.latest(config.output).model_copy(
        update={"version": number, "model": number} | changes
    )
    with versions.staging(config.output) as staged:
        versions.copy(versions.newest(config.output), str(staged))
        publishing.publish(staged, record, config)


def with_settings(config, **sections):
    return config.model_copy(update=sections)


def test_export_query_and_rollback_on_an_object_store(remote_run):
    config = with_settings(remote_run, index=Index(k=5))
    export(config)
    assert versions.published(config.output) == [1, 2]
    with pytest.raises(UserError, match="from 0 to 5"):
        towerline.Recommender.load(config).similar("i1", 6)
    assert rollback.roll_back(config, rollback.previous(config.output), []).search.k == 100
    assert versions.published(config.output) == [3] and export_pending(config) is None


def test_a_kill_at_any_step_on_an_object_store_leaves_no_broken_model(remote_run, monkeypatch):
    config, states = with_settings(remote_run, publish=Publish(keep=1)), []
    whole = {path.partition("/serving/1/")[2] for path in Bucket.objects} - {""}
    with monkeypatch.context() as patch:
        patch.setattr(Bucket, "changed", staticmethod(lambda: states.append(dict(Bucket.objects))))
        publish_copy(config)
    assert len(states) > 2 * len(whole)
    for Bucket.objects in states:
        folders = [
            path.removesuffix(versions.MODEL)
            for path in Bucket.objects
            if path.endswith(versions.MODEL) and "/serving/" in path
        ]
        assert folders and all(
            folder + name in Bucket.objects for folder in folders for name in whole
        )
        publish_copy(config)
        left = {path.partition("/serving/")[2] for path in Bucket.objects} - {""}
        assert left == {f"{versions.published(config.output)[0]}/{name}" for name in whole}


def test_a_failure_while_staging_or_pruning_shows_nothing_on_a_local_disk(copied_run, monkeypatch):
    base = versions.base_path(copied_run.output)
    with pytest.raises(OSError, match="No space"), versions.staging(copied_run.output) as staged:
        (staged / versions.MODEL).write_bytes(b"half")
        assert os.listdir(base) == ["1"]
        raise OSError("No space left on device")
    assert not staged.exists()
    monkeypatch.setattr(shutil, "rmtree", lambda *_, **__: None)  # As if killed before it.
    publish_copy(with_settings(copied_run, publish=Publish(keep=1)))
    assert os.listdir(base) == ["2"]


def test_pruning_and_rollbacks_spare_what_towerline_did_not_write(copied_run):
    theirs = Path(versions.path(copied_run.output, 4), "notes.txt")
    theirs.parent.mkdir(), theirs.write_text("mine")
    for _ in range(3):
        publish_copy(copied_run)
    assert versions.published(copied_run.output) == [5, 6, 7]
    assert export_pending(with_settings(copied_run, publish=Publish(keep=2))) == SURPLUS
    assert [towerline.rollback(copied_run).model for _ in range(2)] == [6, 5]
    with pytest.raises(UserError, match="no model older"):
        towerline.rollback(copied_run)
    assert versions.published(copied_run.output) == [9] and theirs.exists()


def test_nothing_brings_back_removed_items_or_erased_users(copied_run, tmp_path):
    publish_copy(copied_run), publish_copy(copied_run)
    items = pd.read_csv(copied_run.items.path)
    items[50:].to_csv(tmp_path / "items.csv", index=False)
    catalogue = copied_run.items.model_copy(update={"path": str(tmp_path / "items.csv")})
    config = with_settings(copied_run, items=catalogue)
    with pytest.raises(towerline.DataHeld):
        towerline.preprocess(config)
    decisions.accept(config)
    dataset, offered = Dataset.open(config.output), set(items.item_id[50:])

    assert "as version 4" in publishing.keep_serving(config, dataset)
    assert publishing.keep_serving(config, dataset) == "Version 4 stays in place."
    assert towerline.rollback(config).withheld == 50
    recommender = towerline.Recommender.load(config)
    assert {r.item for r in recommender.recommend(k=150)} == offered
    assert {r.item for r in recommender.similar("i0", k=100)} == offered

    erase(config, [dataset.ids("users")[0].as_py()])
    with pytest.raises(UserError, match="erased"):
        towerline.rollback(config)
    assert export_pending(config) == "a user was erased"


@pytest.mark.parametrize("notices", [True, False])
def test_a_reader_whose_version_is_withdrawn_loads_the_current_one(copied_run, notices):
    config = with_settings(copied_run, publish=Publish(keep=1))

    def load(folder):
        if Path(folder).name == "1":
            publish_copy(config)
        return Export.of(config.output, int(Path(folder).name)).version if notices else folder[-1]

    assert int(versions.load_newest(config.output, load)) == 2
    with pytest.raises(ZeroDivisionError):
        versions.load_newest(config.output, lambda _: 1 / 0)


def test_under_retention_a_version_that_is_far_behind_goes(copied_run):
    record = Export.latest(copied_run.output)
    publish_copy(copied_run, learned_until=record.learned_until + 11 * 86_400 * 10**6)
    assert publishing.surplus(copied_run) == []
    assert publishing.surplus(with_settings(copied_run, data=Data(retention_days=30))) == [1]


def test_a_checkpoint_lives_as_long_as_its_version(copied_run):
    output, first = copied_run.output, TrainingRecord.latest(copied_run.output)

    def train(name, **changes):
        record = first.model_copy(update={"fingerprint": name * 16} | changes)
        for part in record.sizes:
            shutil.copy(TrainingRecord.latest(output).file(part), record.file(part))
        checkpoints.make_latest(output, record)

    def stored():
        return {path.name[:16] for path in Path(output).glob("checkpoints/*.npz")}

    train("a"), train("b")
    assert stored() == {first.fingerprint, "b" * 16}
    publish_copy(with_settings(copied_run, publish=Publish(keep=1)), checkpoint="b" * 16)
    assert stored() == {"b" * 16}
    train("c", erasures="someone")
    assert stored() == {"b" * 16, "c" * 16}
    publish_copy(copied_run, checkpoint="c" * 16, erasures="someone")
    assert stored() == {"c" * 16}


def test_rolled_back_settings_stay_out_of_training(copied_run):
    output, good = copied_run.output, TrainingRecord.latest(copied_run.output)
    config = with_settings(copied_run, model=Model(dimensions=2))
    bad = good.model_copy(update={"fingerprint": "b" * 16, "config": config_fingerprint(config)})
    checkpoints.make_latest(output, bad)
    publish_copy(config, checkpoint=bad.fingerprint)
    towerline.rollback(config)
    assert towerline.status(config).has_rolled_back_settings
    assert training_pending(config) is training_pending(copied_run) is None
    assert training_pending(with_settings(config, model=Model(dimensions=3)))


def test_tensorboard_keeps_the_newest_runs_and_the_first(copied_run):
    folder = Path(copied_run.output, "tensorboard")
    (first,) = os.listdir(folder)
    runs = [f"{number:016x}" for number in range(checkpoints.BOARDS_KEPT + 2)]
    for time, run in enumerate([*runs, "mine"], 10**10):
        (folder / run).mkdir()
        (folder / run / f"events.out.tfevents.{time}.host.1.0.v2").touch()
    checkpoints.prune(copied_run.output)
    assert set(os.listdir(folder)) == {first, "mine", *runs[2:]}
