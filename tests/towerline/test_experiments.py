import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import towerline
from towerline.experiments.split import split
from towerline.experiments.trials import tried
from towerline.terminal import show_comparison
from trainer.evaluation.record import MODEL, Evaluation
from transforms.storage.lock import locked

CUTOFF = "2024-01-11"
SMALL = ["train.epochs=1", "model.dimensions=8"]


def contents(folder):
    return {path: path.stat().st_mtime_ns for path in Path(folder).rglob("*") if path.is_file()}


def test_compare_pairs_variants_with_the_config_and_writes_nothing(finished_run, capsys):
    before, crippled = contents(finished_run.output), "model.dimensions=2 train.epochs=1"
    table = towerline.compare(finished_run, [crippled], CUTOFF)
    assert contents(finished_run.output) == before
    current, worse = table.loc["current config"], table.loc[crippled]
    assert current["Recall@10 change"] == current["Recall@10 high"] == 0
    assert worse["Recall@10 change"] == pytest.approx(worse["Recall@10"] - current["Recall@10"])
    assert worse["Recall@10 low"] < worse["Recall@10 change"] < worse["Recall@10 high"]
    show_comparison(table)
    assert f"[{worse['Recall@10 low']:+.4f}, " in capsys.readouterr().out


def test_nothing_after_the_cutoff_reaches_the_model(config_file, project):
    """The same queries get the same ranks from a data set that never held the later days."""
    test = project.folder / "test.csv"
    pd.concat([project.day(11), project.day(12)]).to_csv(test, index=False)
    project.log_file(11).unlink(), project.log_file(12).unlink()
    shorter = towerline.load(project.path, [*SMALL, "output=shorter"])
    towerline.preprocess(shorter)
    whole = towerline.load(config_file, SMALL)
    ranks = []
    for config, data in ((whole, split(whole, CUTOFF)), (shorter, split(shorter, CUTOFF, test))):
        users, items = (data.scored.ids(table).to_numpy(False) for table in ("users", "items"))
        queries = data.queries
        known = np.isin(queries.user, data.training.interactions().user)
        events = zip(users[queries.user], items[queries.item], queries.time, strict=True)
        found = zip(events, tried(config, data)[1].ranks, known, strict=True)
        ranks.append(pd.Series({event: rank for event, rank, keep in found if keep}).sort_index())
    assert len(ranks[0]) > 200 and ranks[0].index.equals(ranks[1].index)
    recalls = [(each <= 10).mean() for each in ranks]
    assert recalls[0] == pytest.approx(recalls[1], abs=0.03)


def test_evaluate_takes_a_cutoff_beside_a_running_job(command, config_file, finished_run):
    small = [word for setting in SMALL for word in ("--set", setting)]
    before = Evaluation.latest(finished_run.output)
    with locked(finished_run.output):
        result = command("evaluate", config_file, "--cutoff", CUTOFF, *small)
    assert result.code == 0 and "Training on 5,000 events" in result.err
    assert "Recall@10" in result.out and Evaluation.latest(finished_run.output) == before


def test_the_figures_as_a_data_frame_and_as_json(command, config_file, finished_run):
    table = towerline.metrics(finished_run).set_index(["method", "metric"])
    stored = Evaluation.latest(finished_run.output).metrics[MODEL]["Recall@10"]
    assert table.loc[MODEL, "Recall@10"].to_dict() == stored.model_dump()
    outcome = json.loads(command("run", config_file, "--json").out)
    assert outcome["metrics"][MODEL]["Recall@10"] == stored.model_dump()
    assert (outcome["stages"], outcome["gate"]["verdict"]) == ({}, "not run")


@pytest.mark.parametrize(
    ("words", "named"),
    [
        ("--try data.history=5", "cannot vary `data`"),
        ("--try model.dimensons=5", "model.dimensions"),
        ("--try seed=1 --cutoff soon", "'soon' is no date"),
        ("--try seed=1 --cutoff 2020-01-01", "No event lies before"),
        ("--try seed=1 --cutoff 2030-01-01", "No event after"),
        ("--try seed=1 --test nowhere.csv", "nowhere.csv"),
    ],
)
def test_a_bad_experiment_is_refused_before_training(command, config_file, words, named):
    code, _, err = command("compare", config_file, *words.split())
    assert code == 2 and named in err and "[compare]" not in err
