import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import towerline
from towerline.experiments.split import split
from towerline.experiments.trials import tried
from towerline.terminal import show_comparison
from trainer.records.evaluation import MODEL, Evaluation
from transforms.dataset import Dataset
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
    """A log whose last days are nonsense, with the true ones as a test file, ranks the same."""
    test = project.folder / "test.csv"
    pd.concat([project.day(11), project.day(12)]).to_csv(test, index=False)
    for day in (11, 12):
        project.deliver(day, project.day(day).assign(item_id="i149"))
    spoiled = towerline.load(project.path, [*SMALL, "output=spoiled"])
    with pytest.raises(towerline.DataHeld):
        towerline.preprocess(spoiled)
    towerline.accept(spoiled)
    assert Dataset.open(spoiled.output).days[-1].name == "2024-01-12"
    results = []
    for config, file in ((towerline.load(config_file, SMALL), None), (spoiled, test)):
        snapshot, trial, _ = tried(config, split(config, CUTOFF, file))
        asked = trial.queries
        ranks = sorted(zip(asked.time, asked.user, asked.item, trial.ranks, strict=True))
        results.append((snapshot.item_vectors, ranks))
    np.testing.assert_array_equal(results[0][0], results[1][0])
    assert len(results[0][1]) > 200 and results[0][1] == results[1][1]


def test_a_test_file_is_read_with_the_logs_guests_and_dislikes(tmp_path, capsys):
    """Its two guests are too few to be told from a person by the file alone."""

    def events(users, first_time, rating=5):
        number = np.arange(len(users))
        columns = {"item": number * 7 % 31, "time": first_time + 600 * number, "rating": rating}
        return pd.DataFrame({"user": users, **columns})

    people = [f"C-{n}" for n in range(30)]
    log, test = tmp_path / "log.csv", tmp_path / "test.csv"
    events((people + ["0"] * 20) * 12, 1_700_000_000).to_csv(log, index=False)
    events([*people[:3], "0", "0"], 1_701_000_000, [5, 5, 1, 5, 5]).to_csv(test, index=False)
    roles = {"user": "user", "item": "item", "time": "time", "dislike": ["rating <= 2"]}
    config = towerline.load(
        {"log": {"path": log, **roles}, "exclude_seen": False, "output": tmp_path / "run"}
    )
    towerline.preprocess(config)

    data = split(config, test=test)
    assert data.training.ids("users").take(data.queries.user).to_pylist() == people[:2]
    assert f"Set aside 3 rows of {test}" in capsys.readouterr().err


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
