"""Subcommands that build a model, and measure it."""

from typing import Annotated

from typer import Context, Option

import towerline
from configs.config import Config
from configs.errors import Rejected
from towerline.cli.options import AsJson
from towerline.terminal import show_comparison, show_evaluation, show_figures

Cutoff = Annotated[
    str | None,
    Option(metavar="DATE", help="Train only on the events before it, and score the rest."),
]
TestFile = Annotated[
    str | None, Option(metavar="PATH", help="Score this file's events, in place of the log's.")
]


def run(beam: Context, config: Config, as_json: AsJson = False) -> None:
    """Run every stage, doing only the work that is new."""
    rejection = None
    try:
        done = towerline.run(config, beam.args)
    except Rejected as error:
        done, rejection = error.done, error
    try:
        if as_json:
            from towerline.operations.overview import outcome

            print(outcome(config, done, rejection).model_dump_json(indent=1))
        elif "evaluate" in done:
            show_evaluation(config.output)
    finally:  # A closed pipe must not swallow an alarm that rings only once.
        if rejection:
            raise rejection


def preprocess(beam: Context, config: Config) -> None:
    """Turn new log files into day shards."""
    towerline.preprocess(config, beam.args)


def train(config: Config) -> None:
    """Train on the shards, or on the days that are new."""
    towerline.train(config)


def evaluate(config: Config, cutoff: Cutoff = None, test: TestFile = None) -> None:
    """Score the model beside baselines, and write the report.

    With --cutoff or --test, a fresh model is trained and scored, and nothing is written.
    """
    if cutoff is None and test is None:
        towerline.evaluate(config)
        show_evaluation(config.output)
    else:
        from towerline.experiments.trials import backtest

        show_figures(backtest(config, cutoff, test))


def compare(
    config: Config,
    variants: Annotated[
        list[str],
        Option(
            "--try",
            metavar="'KEY=VALUE ...'",
            help="One set of overrides, as in 'model.dimensions=32 seed=1'. May be repeated.",
        ),
    ],
    cutoff: Cutoff = None,
    test: TestFile = None,
) -> None:
    """Train other settings beside the config's, and publish nothing."""
    show_comparison(towerline.compare(config, variants, cutoff, test))


def export(beam: Context, config: Config) -> None:
    """Check the model, and publish it as a new version."""
    towerline.export(config, beam.args)


PANEL = "Build"
COMMANDS = (run, preprocess, train, evaluate, export, compare)
