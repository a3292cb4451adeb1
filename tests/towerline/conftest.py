import re
import shutil
from typing import NamedTuple

import pandas as pd
import pytest
import yaml

import towerline
from towerline.cli import main
from towerline.simulate import simulate


class Result(NamedTuple):
    code: int
    out: str
    err: str

    @property
    def stages(self):
        return re.findall(r"^\[(\w+)\] done", self.err, re.MULTILINE)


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
def copy(config_file, copied_run):
    """The arguments that name a test's own copy of the finished run."""
    return [config_file, "--set", f"output={copied_run.output}"]


@pytest.fixture(scope="session")
def later_days(tmp_path_factory):
    """The two days that follow the finished run's twelve."""
    folder = tmp_path_factory.mktemp("later")
    simulate(folder, events=7000, users=200, items=150, days=14, seed=0)
    return {day: pd.read_csv(folder / "events" / f"2024-01-{day}.csv") for day in (13, 14)}


class Project:
    """A test's own copy of the finished run, with its log.

    The catalogue stays where it was until a test delivers one, or it would be transformed again.
    """

    def __init__(self, original, folder):
        self.folder, self.path = shutil.copytree(original, folder), folder / "config.yaml"
        self.items = pd.read_csv(original / "items.csv")
        self._read_items_from(original / "items.csv")
        self.output = self.config.output

    def _read_items_from(self, path):
        settings = yaml.safe_load(self.path.read_text())
        settings["items"]["path"] = str(path)
        self.path.write_text(yaml.safe_dump(settings, sort_keys=False))
        self.config = towerline.load(self.path)

    def deliver_items(self, items):
        items.to_csv(self.folder / "items.csv", index=False)
        self._read_items_from(self.folder / "items.csv")

    def log_file(self, day):
        return self.folder / "events" / f"2024-01-{day:02}.csv"

    def day(self, day):
        return pd.read_csv(self.log_file(day))

    def deliver(self, day, events):
        events.to_csv(self.log_file(day), index=False)

    def top(self, user="u3", **request):
        found = towerline.Recommender.load(self.config).recommend(user, ["i1", "i2"], **request)
        return [each.item for each in found]


@pytest.fixture
def project(finished_folder, tmp_path):
    return Project(finished_folder, tmp_path / "project")
