"""Subcommands that need no config yet."""

import shlex
from typing import Annotated

from typer import Argument, Option

import towerline
from towerline.cli.options import Overrides
from transforms.runtime.progress import say


def demo(
    overrides: Overrides,
    folder: Annotated[str, Argument(help="Where the data and the model go.")] = "runs/demo",
) -> None:
    """Train on a year of grocery purchases, and show the results."""
    from towerline.demo import demo

    demo(folder, overrides)


def init(
    log: Annotated[str, Argument(help="The log: a file, a folder or a quoted glob.")],
    overrides: Overrides,
    items: Annotated[str | None, Option(help="The catalogue.")] = None,
    users: Annotated[str | None, Option(help="The table of users' features.")] = None,
    to: Annotated[str, Option(help="The config to write.")] = "config.yaml",
) -> None:
    """Look at a log, and propose a config for it."""
    print(towerline.propose(log, items, to, overrides, users))
    say(f"Next: towerline run {shlex.quote(to)}")


def simulate(
    folder: Annotated[str, Argument(help="Where the log, catalogue and config go.")],
    overrides: Overrides,
    events: Annotated[int | None, Option(help="Rows in the log.")] = None,
    users: Annotated[int | None, Option(help="Users who may appear.")] = None,
    items: Annotated[int | None, Option(help="Items in the catalogue.")] = None,
    days: Annotated[int | None, Option(help="Days, one file each.")] = None,
    seed: Annotated[int | None, Option(help="Seeds every random choice.")] = None,
) -> None:
    """Write a synthetic log whose truth is known.

    --set takes any other field of towerline.simulate.Scenario, as in --set drift=0.1.
    """
    from configs.loading import absolute, overridden
    from towerline.simulate import simulate

    given = {"events": events, "users": users, "items": items, "days": days, "seed": seed}
    settings = {name: value for name, value in given.items() if value is not None}
    for override in overrides:
        settings = overridden(settings, override)
    simulate(folder, **settings)
    print(config := absolute("config.yaml", absolute(folder)))
    say(f"Next: towerline run {shlex.quote(config)}")


PANEL = "Start"
COMMANDS = (demo, init, simulate)
