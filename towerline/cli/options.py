"""The arguments that several subcommands share."""

from collections.abc import Callable
from functools import wraps
from inspect import signature
from typing import Annotated, Any

from typer import Argument, Option

from configs.loading import load

ConfigPath = Annotated[str, Argument(metavar="CONFIG", help="The YAML config.")]
Overrides = Annotated[
    list[str],
    Option(
        "--set",
        default_factory=list,
        show_default=False,
        metavar="KEY=VALUE",
        help="Override a config key, as in index.k=50. May be repeated.",
    ),
]
AsJson = Annotated[bool, Option("--json", help="Print JSON.")]


def with_loaded_config(command: Callable[..., None]) -> Callable[..., None]:
    """Shows Typer the arguments CONFIG and --set in place of a subcommand's `config`."""

    def loading(path: ConfigPath, overrides: Overrides, **arguments: Any) -> None:
        command(config=load(path, overrides), **arguments)

    path, overrides, _ = signature(loading).parameters.values()
    others = [each for each in signature(command).parameters.values() if each.name != "config"]
    shown = signature(command).replace(parameters=[path, overrides, *others])
    loading.__signature__ = shown  # type: ignore[attr-defined]
    return wraps(command)(loading)
