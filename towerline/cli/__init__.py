"""The `towerline` command. Each subcommand parses its arguments and calls one function.

A config is loaded before anything heavy is imported, so that a mistake answers at once.
"""

import faulthandler
import logging
import os
import sys
import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, redirect_stderr
from importlib.metadata import version
from typing import Annotated

import typer

from towerline.cli import building, operating, querying, starting
from towerline.cli.options import with_loaded_config
from transforms.runtime import environment
from transforms.runtime.exits import plain_errors
from transforms.storage import temporary

app = typer.Typer(
    help="From an interaction log to a retrieval model that TF Serving can serve.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    context_settings={"help_option_names": ["-h", "--help"]},
)
_TAKES_BEAM_FLAGS = {"allow_extra_args": True, "ignore_unknown_options": True}

for module in (starting, building, querying, operating):
    for command in module.COMMANDS:
        takes_flags = "beam" in command.__annotations__
        app.command(
            rich_help_panel=module.PANEL,
            context_settings=_TAKES_BEAM_FLAGS if takes_flags else None,
            epilog="Any other --flag goes to Beam." if takes_flags else None,
        )(with_loaded_config(command) if "config" in command.__annotations__ else command)


def _show_version(asked: bool) -> None:
    if asked:
        print(f"towerline {version('towerline')}")
        raise typer.Exit


@app.callback()
def _before(
    context: typer.Context,
    verbose: Annotated[
        bool, typer.Option("--verbose", help="Show what TensorFlow, ScaNN and Beam log.")
    ] = False,
    _: Annotated[
        bool,
        typer.Option("--version", callback=_show_version, is_eager=True, help="Show the version."),
    ] = False,
) -> None:
    if not verbose:
        context.with_resource(_quiet())
    context.with_resource(plain_errors())
    context.with_resource(temporary.for_the_command())


@contextmanager
def _quiet() -> Iterator[None]:
    """Hides warnings and native logs. Python's stderr, errors and crashes still show.

    TensorFlow and ScaNN each link their own copies of Abseil's logger, which write to descriptor 2
    before any setting is read. So that descriptor is muted, and `sys.stderr` gets a copy of it.
    """
    sys.stderr.flush()
    terminal = os.dup(2)
    # Left open: log handlers made in the meantime keep writing to it.
    stream = os.fdopen(terminal, "w", buffering=1, errors="backslashreplace", closefd=False)
    faulthandler.enable(terminal)
    with open(os.devnull, "wb") as nowhere:
        os.dup2(nowhere.fileno(), 2)
    logging.disable(logging.WARNING)
    try:
        with redirect_stderr(stream), warnings.catch_warnings(action="ignore"):
            yield
    finally:
        logging.disable(logging.NOTSET)
        os.dup2(terminal, 2)


def main(arguments: Sequence[str] | None = None) -> None:
    environment.own_process()
    app(arguments, prog_name="towerline")
