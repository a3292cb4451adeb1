import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from configs.errors import UserError
from configs.loading import load
from pipeline.preprocess.erase import erase
from pipeline.preprocess.stage import preprocess
from towerline.simulate import simulate
from trainer.export.assembly import second_stage
from trainer.inputs import shards
from trainer.inputs.queries import Rewards
from trainer.ranking.exact import recall
from trainer.records.training import TrainingRecord
from trainer.settings import Settings
from trainer.status import training_pending
from trainer.training import batching, epochs
from trainer.training.learner import Learner
from trainer.training.ranker import Ranker
from trainer.training.replay import inclusion
from trainer.training.stage import train
from transforms.dataset import Dataset
from transforms.storage.arrays import read_arrays

CHEAP = ["model.dimensions=16", "train.epochs=3", "items=null"]


@pytest.fixture(scope="module")
def first_run(tmp_path_factory):
    """Its folder, the times in each of its passes, and how many passes preceded each snapshot."""
    folder = tmp_path_factory.mktemp("trained")
    simulate(folder, events=12_000, users=300, items=400, days=12, arrivals=0.2, skipped=0.2)
    (folder / "later").mkdir()
    for day in sorted((folder / "events").iterdir())[10:]:
        shutil.move(day, folder / "later")
    config = load(folder / "config.yaml", CHEAP)
    preprocess(config)
    with pytest.MonkeyPatch.context() as patch:
        passes, snapshot, scored_after = watching(patch), Ranker.snapshot, []
        patch.setattr(
            Ranker, "snapshot", lambda *a: scored_after.append(len(passes)) or snapshot(*a)
        )
        train(config)
    return folder, passes, scored_after


@pytest.fixture
def trained(first_run):
    """A folder whose run has learned ten days, with two more in `later`."""
    return first_run[0]


@pytest.fixture
def folder(trained, tmp_path):
    return Path(shutil.copytree(trained, tmp_path / "copy"))


def config_of(folder, *overrides):
    return load(folder / "config.yaml", [*CHEAP, *overrides])


def record_of(folder):
    return TrainingRecord.latest(str(folder / "run"))


def weights_of(folder):
    return read_arrays(record_of(folder).file("weights"))


def watching(monkeypatch):
    """The times of the examples in each pass that the learner makes."""
    passes, learn = [], Learner.train

    def watched(self, buffer, *arguments, **named):
        passes.append(buffer["time"].to_numpy())
        learn(self, buffer, *arguments, **named)

    monkeypatch.setattr(Learner, "train", watched)
    return passes


def test_a_first_run_beats_popularity_and_leaves_its_records(trained):
    record = record_of(trained)
    snapshot = record.snapshot()
    trend = snapshot.item_vectors[:, -1]
    popular = np.mean(np.isin(snapshot.queries.item, np.argsort(-trend)[:10]))
    assert recall(record.trial().ranks, 10) > 1.5 * popular
    assert training_pending(config_of(trained)) is None
    assert list((trained / "run" / "tensorboard").rglob("events.out.*"))
    assert [point.phase for point in record.curve][:4] == ["train"] * 3 + ["finish"]


def test_held_out_days_are_learned_only_after_they_are_scored(first_run):
    folder, passes, scored_after = first_run
    dataset = Dataset.open(str(folder / "run"))
    assert max(times.max() for times in passes[:3]) < dataset.validation_from
    assert max(times.max() for times in passes[: scored_after[0]]) < dataset.test_from
    assert passes[-1].max() >= dataset.days[-1].first_time


def test_without_a_catalogue_later_events_do_not_reveal_an_item(trained):
    snapshot = record_of(trained).snapshot()
    earlier = Dataset.open(str(trained / "run")).interactions(until=snapshot.since).item
    assert not np.isin(snapshot.queries.item, earlier).all()
    assert np.isin(snapshot.lists, [-1, *earlier]).all()


def test_a_killed_run_resumes_and_ends_with_the_same_weights(trained, folder, monkeypatch):
    shutil.rmtree(folder / "run" / "checkpoints")
    monkeypatch.setattr(epochs, "SAVE_EVERY_SECONDS", -1)
    save, saves = epochs._save, []

    def dying(*arguments):
        saves.append(save(*arguments))
        if len(saves) == 2:
            raise KeyboardInterrupt

    monkeypatch.setattr(epochs, "_save", dying)
    with pytest.raises(KeyboardInterrupt):
        train(config_of(folder))
    train(config_of(folder))
    assert len(saves) == 3
    np.testing.assert_equal(weights_of(folder), weights_of(trained))
    assert len(list((folder / "run" / "checkpoints").iterdir())) == 4


def test_an_update_scores_each_new_day_and_then_learns_it(trained, folder, monkeypatch):
    for day in (folder / "later").iterdir():
        shutil.move(day, folder / "events")
    (folder / "run" / "checkpoints" / "notes.txt").write_text("mine")
    preprocess(config_of(folder))
    assert training_pending(config_of(folder)) == "the data changed"
    passes = watching(monkeypatch)
    train(config_of(folder))
    old, new = record_of(trained), record_of(folder)
    assert [point.day for point in new.daily] == ["2024-01-11", "2024-01-12"]
    assert new.curve[: len(old.curve)] == old.curve and new.curve[-1].phase == "update"
    days = Dataset.open(str(folder / "run")).days
    assert passes[0].max() <= days[-2].last_time < passes[-1].max()
    assert len(passes) == 3  # One a day, and the newest is cut in two for the gate.
    assert min(times.min() for times in passes) > days[6].first_time
    assert new.snapshot().since == old.learned_until < days[-1].first_time < new.trial().since
    before, after = weights_of(trained)["items/row"], weights_of(folder)["items/row"]
    np.testing.assert_array_equal(after[: len(before)][before >= 1024], before[before >= 1024])
    assert (folder / "run" / "checkpoints" / "notes.txt").exists()


@pytest.mark.parametrize("skipped", [False, True])
def test_rows_after_midnight_leave_the_gate_its_trial(trained, folder, skipped):
    """Where they cannot be scored, the trial must still not be the old model's own."""
    day, after = (pd.read_csv(path) for path in sorted((folder / "later").iterdir()))
    stragglers = after[after[config_of(folder).log.label] != skipped][:3]
    pd.concat([day, stragglers]).to_csv(folder / "events" / "new.csv", index=False)
    preprocess(config_of(folder))
    train(config_of(folder))
    trial = record_of(folder).trial()
    assert trial.since > record_of(trained).learned_until and (trial.ranks != trial.before).any()
    assert len(trial.ranks) > 100 and len(set(trial.queries.user)) > 50


@pytest.mark.parametrize("steps", [1, 2, 7])
def test_an_update_knows_each_items_chance_of_being_in_a_batch(steps):
    rng = np.random.default_rng(0)
    new, past = np.repeat([0, 1, 2], [1, 3, 66]), np.repeat([1, 3, 4, 5], [9, 1, 20, 970])
    held = np.zeros((4000, 7), bool)
    for row in held:
        mixed = rng.permutation(np.append(new, rng.choice(past, len(new), replace=False)))
        row[mixed[: len(mixed) // steps]] = True
    counts = (np.bincount(part, minlength=7) for part in (new, past))
    np.testing.assert_allclose(inclusion(*counts, len(new), steps), held.mean(0), atol=0.02)


def test_a_late_file_is_learned(folder, monkeypatch):
    lines = (folder / "events" / "2024-01-03.csv").read_text().splitlines()
    late = [lines[0], *(line.replace("u", "late", 1) for line in lines[1:50])]
    (folder / "events" / "late.csv").write_text("\n".join(late))
    preprocess(config_of(folder))
    passes = watching(monkeypatch)
    train(config_of(folder))
    day = Dataset.open(str(folder / "run")).days[2]
    assert len(passes) == 1 and day.first_time <= passes[0].min() <= day.last_time


def test_an_erased_user_leaves_the_checkpoint(folder):
    user = int(record_of(folder).snapshot().queries.user[0])
    assert weights_of(folder)["users/table"][1024 + user].any()
    erase(config_of(folder), [Dataset.open(str(folder / "run")).users().ids[user].as_py()], ())
    train(config_of(folder))
    record = record_of(folder)
    assert not weights_of(folder)["users/table"][1024 + user].any()
    assert user not in record.snapshot().queries.user and user not in record.trial().queries.user


def test_the_papers_preset_takes_days_in_order_once(folder, monkeypatch):
    dataset, times = Dataset.open(str(folder / "run")), []
    made = batching._batch
    monkeypatch.setattr(
        batching, "_batch", lambda rows, *a: times.append(rows["time"].to_numpy()) or made(rows, *a)
    )
    train(config_of(folder, "model.preset=paper", "train.epochs=1"))
    days = np.concatenate(times) // 86_400_000_000
    events = dataset.interactions()
    assert (np.diff(days) >= 0).all() and len(days) == np.sum(events.label & ~events.repeat)


@pytest.mark.parametrize(("negatives", "rescore"), [("balanced", False), ("skipped+uniform", True)])
def test_the_pointwise_objective_learns_with_and_without_a_second_stage(folder, negatives, rescore):
    pointwise = ["train.objective=pointwise", f"train.negatives={negatives}", "train.epochs=10"]
    train(config_of(folder, *pointwise, f"model.rescore={rescore}"))
    record = record_of(folder)
    assert recall(record.trial().ranks, 10) > 4 * 10 / 400
    assert any(name.startswith("rescoring/") for name in weights_of(folder)) == rescore
    if not rescore:
        assert record.snapshot().lists is None and second_stage(record) is None


def test_damage_is_named(folder):
    weights = Path(record_of(folder).file("weights"))
    weights.write_bytes(weights.read_bytes()[:1000])
    assert weights.name in training_pending(config_of(folder))
    dataset = Dataset.open(str(folder / "run"))
    shard = Path(dataset.days[3].files[0])
    shard.write_bytes(shard.read_bytes()[:-5])
    with pytest.raises(UserError, match=str(shard)):
        list(shards.read(dataset, Settings.of(), 0, dataset.test_from))


def test_small_buffers_hold_the_same_examples(trained, monkeypatch):
    dataset = Dataset.open(str(trained / "run"))
    (whole,) = shards.read(dataset, Settings.of(), 0, dataset.test_from)
    monkeypatch.setattr(shards, "BUFFER_BYTES", 20_000)
    parts = list(
        shards.read(dataset, Settings.of(), 0, dataset.test_from, np.random.default_rng(0))
    )
    assert len(parts) > 2
    assert sorted(np.concatenate([part["time"] for part in parts])) == sorted(
        whole["time"].to_pylist()
    )


def test_one_huge_reward_does_not_swamp_the_rest():
    rewards = np.float32([1, 3] * 100 + [1e9])
    assert Rewards.of(rewards).weights(rewards)[[0, 1, -1]] == pytest.approx(
        [0.5, 1.5, 1.5], rel=0.01
    )


def test_a_seed_item_that_is_never_a_target_is_learned(tmp_path):
    rows = [f"page{n % 4},link{n % 4},{1_700_000_000 + n}" for n in range(4000)]
    (tmp_path / "log.csv").write_text("\n".join(["seed,item,time", *rows]))
    log = "{path: log.csv, seed_item: seed, item: item, time: time}"
    (tmp_path / "config.yaml").write_text(f"{{log: {log}, output: run}}")
    preprocess(config_of(tmp_path))
    train(config_of(tmp_path))
    assert recall(record_of(tmp_path).trial().ranks, 1) == 1
