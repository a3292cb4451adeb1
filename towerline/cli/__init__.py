"""The `towerline` command. Each subcommand parses its arguments and calls one function.

A subcommand loads its config before it imports anything heavy, so that a mistake answers at once.
"""

from collections.abc import Sequence
from importlib.metadata import version
from typing import Annotated

import typer

from towerline.cli import building, operating, querying, starting
from towerline.quiet import quiet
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
        )(command)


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
        context.with_resource(quiet())
    context.with_resource(plain_errors())
    context.with_resource(temporary.for_the_command())


def main(arguments: Sequence[str] | None = None) -> None:
    environment.own_process()
    app(arguments, prog_name="towerline")
