"""What all tests share: no network, and one small finished run."""

import ipaddress
import shutil
import sys
from pathlib import Path

import pytest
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


@pytest.fixture(scope="session")
def finished_run(tmp_path_factory):
    """The config of a small simulated log after `towerline run`. Read it, never write to it."""
    from towerline.simulate import simulate

    folder = tmp_path_factory.mktemp("finished")
    simulate(folder, events=6000, users=200, items=150, days=12, seed=0)
    with open(folder / "config.yaml", "a") as file:
        file.write("train: {epochs: 3}\n")
    config = towerline.load(folder / "config.yaml")
    towerline.run(config)
    return config


@pytest.fixture
def copied_run(finished_run, tmp_path):
    """A test's own copy of that run's output, to change or damage. The input stays shared."""
    output = shutil.copytree(finished_run.output, Path(tmp_path, "output"))
    return finished_run.model_copy(update={"output": str(output)})
