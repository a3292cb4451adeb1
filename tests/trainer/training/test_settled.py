"""A long log's older days are summarised once. Here a log counts as long from 3,000 events."""

import shutil
from pathlib import Path

import numpy as np
import pytest

import towerline
from towerline.simulate import simulate
from trainer.evaluation.baselines import log
from trainer.evaluation.baselines.log import TrainingLog
from trainer.inputs import history
from trainer.inputs.history import Events
from trainer.records.snapshot import all_pasts
from trainer.records.training import TrainingRecord
from trainer.training import learner
from trainer.trend.counts import Counts
from transforms.dataset import Dataset

SETTINGS = ["model.dimensions=8", "train.epochs=1", "items=null", "exclude_seen=false"]


@pytest.fixture(scope="module", autouse=True)
def short_window():
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(learner, "RECENT_EVENTS", 3000)
        patch.setattr(log, "LATEST_EVENTS", (2000, 2000))
        yield


@pytest.fixture(scope="module")
def trained(tmp_path_factory):
    """It has learned 18 days. The log's last two wait in `later`."""
    folder = tmp_path_factory.mktemp("settled")
    simulate(folder, events=20_000, users=300, items=300, days=20, arrivals=0.2)
    (folder / "later").mkdir()
    for day in sorted((folder / "events").iterdir())[18:]:
        shutil.move(day, folder / "later")
    towerline.preprocess(config_of(folder))
    towerline.train(config_of(folder))
    return folder


@pytest.fixture
def grown(trained, tmp_path):
    folder = Path(shutil.copytree(trained, tmp_path / "copy"))
    for day in (folder / "later").iterdir():
        shutil.move(day, folder / "events")
    towerline.preprocess(config_of(folder))
    return folder


def config_of(folder):
    return towerline.load(folder / "config.yaml", SETTINGS)


def opened(folder):
    dataset, record = Dataset.open(str(folder / "run")), TrainingRecord.latest(str(folder / "run"))
    return dataset, record, record.settled(dataset)


def test_a_new_day_is_learned_scored_and_exported_without_the_settled_days(grown, monkeypatch):
    (dataset, _, settled), tables, asked = opened(grown), Dataset._tables, []

    def watched(self, columns, since, *rest):
        asked.append(since or 0)
        return tables(self, columns, since, *rest)

    monkeypatch.setattr(Dataset, "_tables", watched)
    monkeypatch.setattr("trainer.trend.counts.REWARDS_SAMPLED", 1000)
    assert list(towerline.run(config_of(grown))) == ["train", "evaluate", "export", "report"]
    assert dataset.days[10].first_time < settled.until <= min(asked)
    assert opened(grown)[2].until > settled.until


def test_pasts_and_counts_are_those_of_the_whole_log(grown):
    dataset, _, settled = opened(grown)
    ours, whole = all_pasts(settled, dataset), dataset.user_pasts()
    for name in ("items", "repeat", "types", "splits"):
        np.testing.assert_equal(getattr(ours, name), getattr(whole, name))
    recent = dataset.interactions(settled.until)
    np.testing.assert_equal(*(pasts.before(recent.user, recent.time) for pasts in (ours, whole)))

    sizes = len(dataset.ids("items")), len(dataset.ids("users"))
    ours, whole = (Counts(dataset, *sizes, False) for _ in range(2))
    ours.restore(settled.counts, settled.until)
    for counts in (ours, whole):
        counts.advance(dataset.days[-1].last_time + 1)
    for name in ("targets", "item_examples", "user_examples", "repeats", "met", "first_time"):
        np.testing.assert_equal(getattr(ours, name), getattr(whole, name))
    np.testing.assert_allclose(ours.totals(), whole.totals(), rtol=0.01)
    np.testing.assert_allclose(ours.by_period.sum(1), whole.by_period.sum(1), rtol=0.2)
    np.testing.assert_allclose(ours.by_period[-5:], whole.by_period[-5:], rtol=1e-5)
    # The log has grown by a ninth, and the longest half-life with it.
    np.testing.assert_allclose(ours.decayed, whole.decayed, rtol=1 / 9, atol=0.2)


def test_an_erased_user_leaves_the_settled_days(grown):
    dataset, _, settled = opened(grown)
    user = int(settled.pasts["lengths"].argmax())
    towerline.erase(config_of(grown), [dataset.ids("users")[user].as_py()])
    assert opened(grown)[2].pasts["lengths"][user] == 0
    assert len(list((grown / "run" / "checkpoints").glob("*.settled.npz"))) == 1


def test_a_late_file_for_a_settled_day_is_counted(grown):
    before = opened(grown)[2]
    lines = (grown / "events" / "2024-01-03.csv").read_text().splitlines()
    late = [lines[0], *(line.replace("u", "late", 1) for line in lines[1:20])]
    (grown / "events" / "late.csv").write_text("\n".join(late))
    towerline.preprocess(config_of(grown))
    assert before is not None and opened(grown)[2] is None
    towerline.train(config_of(grown))
    dataset, _, settled = opened(grown)
    assert settled.counts["positives"].sum() == len(dataset.interactions(None, settled.until).time)


def test_baselines_read_the_latest_events_and_count_all(trained):
    dataset, record, _ = opened(trained)
    snapshot, items = record.snapshot(), len(dataset.ids("items"))
    found = TrainingLog.before(snapshot, dataset, items)
    earlier = dataset.interactions(None, snapshot.since).item
    assert found.counts.tolist() == np.bincount(earlier, minlength=items).tolist()
    assert 1700 < len(found.item) < 2300
    assert found.item.tolist() == earlier[-len(found.item) :].tolist()


@pytest.mark.parametrize("events", [0, 1, 500])
def test_a_log_taken_in_pieces_has_the_same_first_events(events, monkeypatch):
    monkeypatch.setattr(history, "EVENTS_AT_ONCE", 16)
    owners, items = np.random.default_rng(0).integers(20, size=(2, events), dtype=np.int32)
    owners.sort()
    pairs = zip(Events.of_log(owners, items, items), Events.of(owners, items, items), strict=True)
    for ours, whole in pairs:
        np.testing.assert_array_equal(ours, whole, strict=True)
