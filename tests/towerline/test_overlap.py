"""A second process preprocesses a new day, and another evaluates during the export."""

import os
import shutil
import signal
import subprocess
import sys
import time

import pytest

import towerline
from towerline.operations import second_process
from towerline.simulate import simulate
from trainer.evaluation.stage import evaluate
from trainer.records.evaluation import Evaluation
from transforms.storage.lock import locked

# The command, where preprocessing first prints its process, and then does as it is told.
COMMAND = """
import os, signal, sys, time
from pipeline.preprocess import stage
from towerline.cli import main
from towerline.operations import work
work.LEAST_EVENTS = 0
def preprocess(*arguments, real=stage.preprocess, **named):
    print(os.getpid(), flush=True)
    {first}
    real(*arguments, **named)
stage.preprocess = preprocess
signal.signal(signal.SIGCHLD, signal.SIG_IGN)  # As some launchers leave it.
main(sys.argv[1:])
"""
SETTINGS = ["model.dimensions=8", "model.rescore=false", "train.epochs=1", "items=null"]


@pytest.fixture(scope="module")
def trained(tmp_path_factory):
    folder = tmp_path_factory.mktemp("overlap")
    simulate(folder, events=3000, users=100, items=100, days=6)
    newest = max((folder / "events").iterdir())
    waiting = newest.rename(folder / newest.name)
    config = towerline.load(folder / "config.yaml", SETTINGS)
    towerline.preprocess(config), towerline.train(config)
    waiting.rename(newest)
    return folder


@pytest.fixture
def folder(trained, tmp_path):
    return shutil.copytree(trained, tmp_path / "copy")


def started(folder, first="pass"):
    words = ["run", folder / "config.yaml", *(f"--set={setting}" for setting in SETTINGS)]
    command = [sys.executable, "-c", COMMAND.format(first=first), *words]
    return subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True)


def test_a_new_day_is_published(folder):
    with started(folder) as run:
        results, progress = run.communicate()
    assert run.returncode == 0 and int(results.split()[0]) != run.pid
    assert progress.count("Built 1 of 6 days") == progress.count("Published") == 1
    assert progress.index("[export] done") < progress.index("[evaluate]")
    config = towerline.load(folder / "config.yaml", SETTINGS)
    assert Evaluation.latest(config.output) == evaluate(config)


def test_bad_input_is_named_once(folder):
    max((folder / "events").iterdir()).write_text("other,columns\n1,2\n")
    with started(folder) as run:
        _, progress = run.communicate()
    assert (run.returncode, progress.count("Error: "), "Traceback" in progress) == (2, 1, False)


def test_a_killed_run_takes_its_fork_along(folder):
    with started(folder, "time.sleep(600)") as run:
        assert int(run.stdout.readline()) != run.pid
        run.kill()
        run.communicate(timeout=60)  # It returns once the fork has closed the pipes too.
    time.sleep(0.1)
    with locked(os.fspath(folder / "run")):
        pass


@pytest.mark.parametrize("children", [signal.SIG_DFL, signal.SIG_IGN])
@pytest.mark.parametrize(("call", "answer"), [(os.getppid, os.getpid), (sys.exit, str)])
def test_an_answer_or_a_failure_is_known_without_an_exit_code(children, call, answer):
    before = signal.signal(signal.SIGCHLD, children)
    try:
        with second_process.started(call, "fork") as process:
            process.begin()
            assert process.result(otherwise=str) == answer()
    finally:
        signal.signal(signal.SIGCHLD, before)


UNGUARDED = """
import os
from towerline.operations import second_process
print("started", flush=True)
with second_process.started(os.getppid, "spawn") as process:
    process.begin()
    print(process.result(otherwise=str) == os.getpid())
"""


def test_a_spawned_process_runs_neither_the_script_nor_the_working_folders_files(tmp_path):
    (tmp_path / "script.py").write_text(UNGUARDED)
    (working := tmp_path / "working").mkdir()
    (working / "pickle.py").write_text("print('imported')")
    command = [sys.executable, tmp_path / "script.py"]
    assert subprocess.check_output(command, cwd=working, text=True) == "started\nTrue\n"
