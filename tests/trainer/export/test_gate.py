"""Each way in which a staged model is refused leaves the served one in place."""

import os
import shutil
from contextlib import nullcontext
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

import towerline
from configs.errors import PublishRefused
from configs.sections.serving import Index, Publish
from configs.sections.training import Model, Train
from trainer.export.index.tuning import SearchParameters, Tuner
from trainer.export.release import gate, quality
from trainer.export.stage import export
from trainer.model.two_tower import TwoTower
from trainer.records.export import Export, Refusal
from trainer.records.snapshot import packed
from trainer.records.training import TrainingRecord
from trainer.status import export_pending, refusal
from transforms.dataset import Dataset
from transforms.storage import versions
from transforms.storage.arrays import write_arrays


@pytest.fixture
def refused(copied_run):
    def check(reason, **index):
        config = copied_run.model_copy(update={"index": Index(k=10, **index)})
        with pytest.raises(PublishRefused, match=f"{reason}.*Version 1 stays in place"):
            export(config)
        assert os.listdir(versions.base_path(config.output)) == ["1"]
        assert export_pending(config) and reason in refusal(config)
        assert "does not run" not in refusal(config)
        assert export_pending(copied_run) is refusal(copied_run) is None

    return check


def test_weights_that_are_not_finite(refused, monkeypatch):
    vectors = TwoTower.item_vectors
    monkeypatch.setattr(TwoTower, "item_vectors", lambda model: np.nan * vectors(model))
    refused("not finite")


def test_an_index_that_misses_its_recall(refused, monkeypatch):
    monkeypatch.setattr("trainer.export.index.partition.CELL_SIZE", 16)  # For two leaves.
    monkeypatch.setattr(Tuner, "ladder", lambda *_, **__: [SearchParameters(60, 1, 99)])
    refused("index.target_recall", kind="scann", target_recall=1)


def test_a_saved_model_that_differs_from_the_trainer(refused, monkeypatch):
    embed = TwoTower.query_vectors
    monkeypatch.setattr(TwoTower, "query_vectors", lambda *arguments: 0.99 * embed(*arguments))
    refused("differ from the trainer")


def test_a_model_that_does_not_run(finished_run, tmp_path):
    folder = shutil.copytree(versions.newest(finished_run.output), str(tmp_path / "1"))
    Path(folder, "variables", "variables.index").unlink()  # The loader itself accepts this.
    with pytest.raises(PublishRefused, match="does not run"):
        gate.check(folder, None, 0.95)


def test_worse_settings_are_refused_and_undoing_them_needs_no_training(copied_run, monkeypatch):
    good = TrainingRecord.latest(copied_run.output)
    worse = {"model": Model(preset="paper", dimensions=2), "train": Train(epochs=1)}
    config = copied_run.model_copy(update=worse)
    towerline.train(config)
    with pytest.raises(PublishRefused, match=r"quality fell.*held-out events.*Version 1 stays"):
        export(config)
    monkeypatch.setattr("trainer.training.stage.fit", None)
    assert "earlier checkpoint" in towerline.train(copied_run)["train"]
    assert TrainingRecord.latest(copied_run.output) == good and export_pending(copied_run) is None
    assert len(list(Path(copied_run.output).glob("checkpoints/*.weights.npz"))) == 1


class Clueless:
    """A staged model that recommends nothing."""

    def call(self, _, request):
        return {"item_ids": np.full((len(request["user_id"]), request["k"][0]), b"", object)}


@pytest.fixture
def verdict(copied_run, model):
    """The gate's verdict on a successor of the served model, with a trial of the test's making."""
    output = copied_run.output
    dataset, old = Dataset.open(output), TrainingRecord.latest(output)

    def verdict(trial, staged=model, served=None, max_drop=0.05, **changes):
        new = old.model_copy(update={"fingerprint": "f" * 16} | changes)
        write_arrays(new.file("trial"), packed(trial))
        config = copied_run.model_copy(update={"publish": Publish(max_quality_drop=max_drop)})
        export = Export.latest(output).model_copy(update=served or {})
        return quality.Comparison(config, dataset, new, staged, export).verdict()

    verdict.old, verdict.trial = old, old.trial()
    verdict.missed = np.full(len(verdict.trial.ranks), 101)
    return verdict


def test_an_update_is_judged_by_its_trial_beside_its_parent(verdict):
    trial, parent = verdict.trial, verdict.old.fingerprint
    update = {"served": {"learned_until": trial.since}, "parent": parent, "origin": parent}
    assert "held-out events" in verdict(replace(trial, before=trial.ranks), **update)
    # The finished model has learned these events and does well on them, which must not save it.
    with pytest.raises(PublishRefused, match=r"of 0\.000 and 0\.000, against"):
        verdict(replace(trial, ranks=verdict.missed, before=trial.ranks), **update)


def test_any_fall_can_be_let_through_and_is_still_printed(verdict):
    assert "of 0.000 and" in verdict(replace(verdict.trial, ranks=verdict.missed), max_drop=1)


def test_an_older_trial_counts_only_against_new_settings(verdict):
    stale = replace(verdict.trial, ranks=verdict.missed, since=verdict.trial.since - 1)
    assert "events that both have learned" in verdict(stale)
    with pytest.raises(PublishRefused, match="tested in an older state"):
        verdict(stale, config="other")


def test_with_no_held_out_events_the_saved_models_are_compared(verdict):
    carried = {"origin": verdict.old.fingerprint}
    assert "events that both have learned" in verdict(verdict.trial, **carried)
    with pytest.raises(PublishRefused, match="quality fell"):
        verdict(verdict.trial, Clueless(), **carried)


def test_a_parents_trial_can_refuse_an_update_but_not_pass_it(verdict):
    trial, child = verdict.trial, {"parent": "e" * 16, "origin": "e" * 16}
    with pytest.raises(PublishRefused, match="held-out events"):
        verdict(replace(trial, ranks=verdict.missed), **child)
    with pytest.raises(PublishRefused, match="both have learned"):
        verdict(trial, Clueless(), **child)


def test_a_checkpoint_stands_in_for_a_version_that_does_not_load(verdict, copied_run):
    carried = {"origin": verdict.old.fingerprint}
    Path(versions.path(copied_run.output, 1), versions.MODEL).write_bytes(b"broken")
    assert "events that both have learned" in verdict(verdict.trial, **carried)
    with pytest.raises(PublishRefused, match="quality fell"):
        verdict(verdict.trial, Clueless(), **carried)
    Path(verdict.old.file("weights")).write_bytes(b"broken")
    assert "NOT compared with version 1's: neither" in verdict(verdict.trial, **carried)


@pytest.mark.parametrize("has_new_settings", [True, False])
def test_only_refused_settings_carry_their_evidence_to_the_next_day(
    verdict, copied_run, has_new_settings
):
    trial, config = verdict.trial, "other" if has_new_settings else verdict.old.config
    with pytest.raises(quality.QualityFell) as fall:
        verdict(replace(trial, ranks=verdict.missed), config=config)
    evidence = fall.value.evidence.model_copy(update={"until": int(trial.queries.time[-40])})
    Refusal(inputs={}, reason="", evidence=evidence).write(Refusal.path(copied_run.output))
    with pytest.raises(PublishRefused) if has_new_settings else nullcontext():
        verdict(trial, config=config)
