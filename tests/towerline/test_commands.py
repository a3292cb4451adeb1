import csv
import json
import re
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pyarrow.parquet as pq
import pytest

import towerline
from towerline.terminal import show_table
from transforms.storage.lock import locked


def imports_of(*words):
    """The exit code, the messages and the imports of a command in a fresh process."""
    code = "import atexit, sys; atexit.register(lambda: print(*sys.modules)); "
    code += "from towerline.cli import main; main()"
    ended = subprocess.run([sys.executable, "-c", code, *words], capture_output=True, text=True)
    return ended.returncode, ended.stderr, set(ended.stdout.splitlines()[-1].split())


@pytest.mark.parametrize(("words", "code"), [(["--help"], 0), (["run", "nowhere.yaml"], 2)])
def test_help_and_config_errors_import_nothing_heavy(words, code):
    returned, _, modules = imports_of(*words)
    assert returned == code and "typer" in modules
    assert not modules & {"tensorflow", "apache_beam", "pyarrow", "numpy"}


def test_a_run_with_nothing_new_says_so_without_tensorflow(config_file, finished_run):
    code, messages, modules = imports_of("run", config_file)
    assert (code, messages) == (0, f"Nothing to do: {finished_run.output} is up to date.\n")
    assert "apache_beam" in modules and not modules & {"tensorflow", "matplotlib"}


def test_status_needs_no_tensorflow_and_no_lock(config_file, finished_run):
    with locked(finished_run.output):
        code, _, modules = imports_of("status", config_file)
    assert code == 0 and not modules & {"tensorflow", "matplotlib"}
    assert {"towerline.report.page", "trainer.evaluation.stage"} <= modules


def test_status_says_what_the_next_run_would_do(command, config_file, tmp_path):
    shown = command("status", config_file).out
    assert "version 1, with 150 items, learned up to 2024-01-12" in shown
    assert "Next run: nothing to do." in shown
    found = json.loads(command("status", config_file, "--json", "--set", "index.k=5").out)
    assert found["next_run"]["export"] == "the `index` settings changed"
    assert "train" not in found["next_run"]
    empty = towerline.status(towerline.load(config_file, [f"output={tmp_path}/none"]))
    assert empty.serving is None and empty.next_run["train"] == "there is no model yet"
    assert list(tmp_path.iterdir()) == []


def test_every_public_name_exists():
    assert [name for name in towerline.__all__ if not callable(getattr(towerline, name))] == []


def test_recommend_prints_what_python_returns(command, config_file):
    recommender = towerline.Recommender.load(config_file)
    expected = recommender.recommend("u3", k=4)
    listed = json.loads(command("recommend", config_file, "--user", "u3", "-k", 4, "--json").out)
    assert [towerline.Recommendation(**each) for each in listed] == expected

    best, second, *_ = recommender.recommend(history=["i1", "i2", "a,b"])
    shown = command("recommend", config_file, "--history", 'i1, i2,"a,b"', "--exclude", best.item)
    assert re.search(rf"^ +1 +{second.item} +{second.title} ", shown.out, re.MULTILINE)
    assert shown.err == "Not in the catalogue: 'a,b'.\n"


def test_similar(command, config_file):
    listed = json.loads(command("similar", config_file, "i5", "--json").out)
    assert len({each["item"] for each in listed} - {"i5"}) == 10
    assert command("similar", config_file, "nothing").code == 2


def test_titles_stay_text(capsys):
    show_table([{"Title": "[bold]A\x1b[2J\n:smile:"}])
    assert "[bold]A [2J :smile:" in capsys.readouterr().out


def test_files_go_where_the_working_folder_says(command, copy, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (written,) = command("batch", *copy, "--to", "top", "-k", 3).out.splitlines()
    assert Path(written).parent == tmp_path / "top"
    assert set(pq.read_table(written)["rank"].to_pylist()) == {1, 2, 3}
    assert command("negatives", *copy, "--to", "pairs.csv").code == 0
    assert next(csv.reader(Path("pairs.csv").read_text().splitlines())) == ["user", "item", "label"]
    assert command("label", *copy, "--to", "sheet.csv", "--seeds", 2, "--candidates", 3).code == 0
    assert len(Path("sheet.csv").read_text().splitlines()) == 1 + 2 * 3


def test_simulate_init_and_preprocess(command, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    assert command("simulate", "sim", "--events", 300, "--set", "days=3").code == 0
    assert command("init", "sim/events", "--to", "shop.yaml").out == f"{tmp_path}/shop.yaml\n"
    assert "Run `towerline preprocess` first" in command("train", "shop.yaml").err
    assert "Built 3 of 3 days" in command("preprocess", "shop.yaml").err
    assert "Run `towerline train` first" in command("export", "shop.yaml").err


@pytest.mark.parametrize(
    ("words", "named"),
    [
        ("--set log.path=nowhere.csv", "nowhere.csv"),
        ("--set log.item=sku", "sku"),
        ("--set items.id=sku", "items.csv"),
        ("--set similar.labels=nowhere.csv", "nowhere.csv"),
        ("--set index.knd=exact", "index.kind"),
        ("--runer=DataflowRunner", "--runer"),
        ("--set output=/dev/null/run", "/dev/null/run"),
    ],
)
def test_bad_input_is_named_and_leaves_nothing(command, config_file, tmp_path, words, named):
    code, out, err = command("run", config_file, "--set", f"output={tmp_path}/run", *words.split())
    assert (code, out, err.count("Error: ")) == (2, "", 1)
    assert named in err.partition("Error: ")[2]
    assert list(tmp_path.iterdir()) == []


WRITERS = ["run", "preprocess", "train", "evaluate", "export", "rollback", "erase --user u1"]
WRITERS += ["accept", "withdraw --day 2024-01-02"]


@pytest.mark.parametrize("words", [*WRITERS, "batch --to x", "negatives --to x", "label --to x"])
def test_every_writing_command_respects_the_lock(command, config_file, tmp_path, words):
    arguments = [*words.split(), config_file, "--set", f"output={tmp_path}"]
    with locked(str(tmp_path)), ThreadPoolExecutor(1) as rival:
        code, _, err = rival.submit(command, *arguments).result()
    assert code == 2 and "Another towerline command is writing" in err
