"""Each way in which a staged model is refused leaves the served one in place."""

import os
import shutil
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

from configs.errors import PublishRefused
from configs.serving import Index
from trainer.export import status
from trainer.export.index.tuning import Rung, Tuner
from trainer.export.release import probe, quality
from trainer.export.release.record import Export
from trainer.export.requests import Names
from trainer.export.stage import export
from trainer.model.two_tower import TwoTower
from trainer.training.record import TrainingRecord
from transforms.dataset import Dataset
from transforms.storage import versions


@pytest.fixture
def refused(copied_run, gate_in_process):
    def check(reason, **index):
        config = copied_run.model_copy(update={"index": Index(k=10, **index)})
        with pytest.raises(PublishRefused, match=f"{reason}.*Version 1 stays in place"):
            export(config)
        assert os.listdir(versions.base_path(config.output)) == ["1"]
        assert status.pending(config) and reason in status.refusal(config)
        assert status.pending(copied_run) is status.refusal(copied_run) is None

    return check


def test_weights_that_are_not_finite(refused, monkeypatch):
    vectors = TwoTower.item_vectors
    monkeypatch.setattr(TwoTower, "item_vectors", lambda model: np.nan * vectors(model))
    refused("not finite")


def test_an_index_that_misses_its_recall(refused, monkeypatch):
    monkeypatch.setattr("trainer.export.index.partition.CELL_SIZE", 16)  # For two leaves.
    monkeypatch.setattr(Tuner, "ladder", lambda *_, **__: [Rung(60, 1, 99)])
    refused("index.target_recall", kind="scann", target_recall=1)


def test_a_saved_model_that_differs_from_the_trainer(refused, monkeypatch):
    embed = TwoTower.query_vectors
    monkeypatch.setattr(TwoTower, "query_vectors", lambda *arguments: 0.99 * embed(*arguments))
    refused("differ from the trainer")


def test_the_fresh_process_reports_a_model_that_does_not_load(finished_run, tmp_path):
    folder = shutil.copytree(versions.newest(finished_run.output), str(tmp_path / "1"))
    Path(folder, "variables", "variables.index").unlink()  # The loader itself accepts this.
    with probe.started() as run, pytest.raises(PublishRefused, match="fresh process"):
        run(probe.warm_up, folder, folder)


@pytest.fixture
def compare(finished_run, model):
    """Compares trials with the served version. A staged folder "broken" returns nothing."""
    dataset, served = Dataset.open(finished_run.output), Export.latest(finished_run.output)
    names = Names(dataset.ids("users"), dataset.ids("items"), False)
    trial = TrainingRecord.latest(finished_run.output).trial()

    def run(function, folder, *arguments, optimised):
        answer = function(model, *arguments)
        return {"item_ids": answer["item_ids"][:, :0]} if folder == "broken" else answer

    def compare(staged="same", bad_trial=False, learned_until=served.learned_until, max_drop=0.25):
        # The served model has in truth learned these events, so only a perfect trial is its match.
        good = trial.ranks if learned_until == served.learned_until else np.ones_like(trial.ranks)
        own = replace(trial, ranks=good + 1000 * bad_trial)
        old = served.model_copy(update={"learned_until": learned_until})
        return quality.compare(run, staged, own, names, finished_run.output, old, max_drop)

    compare.since = trial.since
    return compare


@pytest.mark.parametrize("served_is_older", [True, False])
def test_a_large_fall_in_quality(compare, served_is_older):
    older = {"learned_until": compare.since} if served_is_older else {}
    assert "for version 1" in compare(**older)
    with pytest.raises(PublishRefused, match="quality fell"):
        compare(bad_trial=True, **older)
    assert "not compared" in compare(bad_trial=True, max_drop=1, **older)


def test_damage_done_after_the_trial(compare):
    with pytest.raises(PublishRefused, match="quality fell"):
        compare("broken", learned_until=compare.since)


def test_a_trial_that_is_older_than_the_served_model_is_not_blamed_for_that(compare):
    assert "for version 1" in compare(bad_trial=True, learned_until=compare.since + 1)
