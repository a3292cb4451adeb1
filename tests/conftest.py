"""What all tests share: no network, one small finished run, and two savings of time."""

import fcntl
import gc
import ipaddress
import os
import shutil
import sys
from pathlib import Path
from types import MethodType

import pytest
import yaml
from apache_beam.transforms import core
from hypothesis import settings

import towerline

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=30, database=None)
settings.load_profile("seeded")


def is_loopback(host):
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host in ("localhost", None)


def refuse_other_hosts(event, arguments):
    """An audit hook, so it sees every socket that Python opens, however it was imported."""
    if event in ("socket.connect", "socket.sendto") and isinstance(arguments[1], tuple):
        host = arguments[1][0]
    elif event in ("socket.getaddrinfo", "socket.gethostbyname"):
        host = arguments[0]
    else:
        return
    if not is_loopback(host):
        pytest.fail(f"A test tried to reach {host}")  # Not an Exception, so no retry swallows it.


sys.addaudithook(refuse_other_hosts)


def remembering(arguments_of):
    """Beam reads the signature of each of its own methods again for every step of every job."""
    known = {}

    def remembered(call):
        if not (isinstance(call, MethodType) and call.__module__ == core.__name__):
            return arguments_of(call)
        if call.__func__ not in known:
            known[call.__func__] = arguments_of(call)
        return known[call.__func__]

    return remembered


# That is a quarter of a small job's time.
core.get_function_args_defaults = remembering(core.get_function_args_defaults)
gc.set_threshold(200_000)  # As in the command: TensorFlow and Beam are a million lasting objects.


def pytest_collection_finish():
    gc.freeze()


@pytest.fixture(scope="session")
def built_once(tmp_path_factory):
    """`built_once(name, build)` is a folder that `build(folder)` has filled, in either worker.

    Both workers read it at once, so copy an output before any command takes its lock.
    """
    root = tmp_path_factory.getbasetemp()
    root = root.parent if "PYTEST_XDIST_WORKER" in os.environ else root

    def built(name, build):
        folder, done = root / name, root / f"{name}.done"
        with open(root / f"{name}.lock", "w") as lock:
            fcntl.flock(lock, fcntl.LOCK_EX)
            if not done.exists():
                shutil.rmtree(folder, ignore_errors=True)
                folder.mkdir()
                build(folder)
                done.touch()
        return folder

    return built


def run_a_small_log(folder):
    from towerline.simulate import simulate

    simulate(folder, events=6000, users=200, items=150, days=12, seed=0)
    with open(folder / "config.yaml", "a") as file:
        file.write("train: {epochs: 3}\n")
    towerline.run(folder / "config.yaml")


@pytest.fixture(scope="session")
def finished_folder(built_once):
    """A small simulated log, its config, and its output after `towerline run`. Only copy it."""
    return built_once("finished", run_a_small_log)


@pytest.fixture(scope="session")
def config_file(finished_folder, tmp_path_factory):
    """That config, with a copy of the output whose lock no other worker takes."""
    folder = tmp_path_factory.mktemp("worker")
    shutil.copytree(finished_folder / "run", folder / "run")
    settings = yaml.safe_load((finished_folder / "config.yaml").read_text())
    for table in ("log", "items"):
        settings[table]["path"] = str(finished_folder / settings[table]["path"])
    (folder / "config.yaml").write_text(yaml.safe_dump(settings, sort_keys=False))
    return folder / "config.yaml"


@pytest.fixture(scope="session")
def finished_run(config_file):
    """The config of the finished run. Read it, never write to it."""
    return towerline.load(config_file)


@pytest.fixture
def copied_run(finished_run, tmp_path):
    """A test's own copy of that run's output, to change or damage. The input stays shared."""
    output = shutil.copytree(finished_run.output, Path(tmp_path, "output"))
    return finished_run.model_copy(update={"output": str(output)})
