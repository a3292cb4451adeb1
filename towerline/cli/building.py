"""Subcommands that change the output folder."""

from typing import Annotated

from typer import Context, Option

import towerline
from configs.loading import load
from towerline.cli.options import ConfigPath, Overrides
from towerline.terminal import show_evaluation


def run(beam: Context, path: ConfigPath, overrides: Overrides) -> None:
    """Run every stage, doing only the work that is new."""
    config = load(path, overrides)
    if towerline.run(config, beam.args):
        show_evaluation(config.output)


def preprocess(beam: Context, path: ConfigPath, overrides: Overrides) -> None:
    """Turn new log files into day shards."""
    config = load(path, overrides)
    towerline.preprocess(config, beam.args)


def train(path: ConfigPath, overrides: Overrides) -> None:
    """Train on the shards, or on the days that are new."""
    config = load(path, overrides)
    towerline.train(config)


def evaluate(path: ConfigPath, overrides: Overrides) -> None:
    """Score the model beside baselines, and write the report."""
    config = load(path, overrides)
    towerline.evaluate(config)
    show_evaluation(config.output)


def export(beam: Context, path: ConfigPath, overrides: Overrides) -> None:
    """Check the model, and publish it as a new version."""
    config = load(path, overrides)
    towerline.export(config, beam.args)


def rollback(path: ConfigPath, overrides: Overrides) -> None:
    """Serve the previous model again."""
    config = load(path, overrides)
    towerline.rollback(config)


def erase(
    beam: Context,
    path: ConfigPath,
    overrides: Overrides,
    user: Annotated[list[str], Option(metavar="ID", help="Whom to erase. May be repeated.")],
) -> None:
    """Remove users from the stored data and the served model, for good."""
    config = load(path, overrides)
    towerline.erase(config, user, beam.args)


PANEL = "Build"
COMMANDS = (run, preprocess, train, evaluate, export, rollback, erase)
