from pathlib import Path
from typing import NamedTuple

import pytest

from towerline.cli import main


class Result(NamedTuple):
    code: int
    out: str
    err: str


@pytest.fixture
def command(capfd):
    """Runs the command line in this process."""

    def run(*words):
        capfd.readouterr()
        with pytest.raises(SystemExit) as ended:
            main([str(word) for word in words])
        return Result(ended.value.code, *capfd.readouterr())

    return run


@pytest.fixture
def config_file(finished_run):
    return Path(finished_run.output).with_name("config.yaml")


@pytest.fixture
def copy(config_file, copied_run):
    """The arguments that name a test's own copy of the finished run."""
    return [config_file, "--set", f"output={copied_run.output}"]
