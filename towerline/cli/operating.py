"""Subcommands with which to watch a served model, and to deal with bad data."""

from typing import Annotated

from typer import Context, Option

import towerline
from configs.config import Config
from towerline.cli.options import AsJson
from towerline.terminal import show_status


def status(config: Config, as_json: AsJson = False) -> None:
    """Show what is served, what is held and why, and what the next run would do."""
    found = towerline.status(config)
    if as_json:
        print(found.model_dump_json(indent=1))
    else:
        show_status(found)


def accept(
    beam: Context,
    config: Config,
    day: Annotated[
        list[str] | None, Option(metavar="DATE", help="Only this day. May be repeated.")
    ] = None,
    catalogue: Annotated[bool, Option("--catalogue", help="Only the catalogue.")] = False,
) -> None:
    """Let held data in, and learn it."""
    towerline.accept(config, [*(day or ()), *["catalogue"] * catalogue], beam.args)


def withdraw(
    beam: Context,
    config: Config,
    file: Annotated[str | None, Option(metavar="PATH", help="A log file's events.")] = None,
    day: Annotated[str | None, Option(metavar="DATE", help="A day's events.")] = None,
    where: Annotated[
        list[str] | None,
        Option(metavar="CONDITION", help="Events such as 'user_id = bot'. May be repeated."),
    ] = None,
    undo: Annotated[bool, Option("--undo", help="Bring them back.")] = False,
) -> None:
    """Take events out of the data set, and unlearn them."""
    towerline.withdraw(config, file, day, where or (), undo, beam.args)


def rollback(config: Config) -> None:
    """Serve the previous model again, and hold the days learned since."""
    towerline.rollback(config)


def erase(
    beam: Context,
    config: Config,
    user: Annotated[list[str], Option(metavar="ID", help="Whom to erase. May be repeated.")],
) -> None:
    """Remove users from the stored data and the served model, for good."""
    towerline.erase(config, user, beam.args)


PANEL = "Operate"
COMMANDS = (status, accept, withdraw, rollback, erase)
