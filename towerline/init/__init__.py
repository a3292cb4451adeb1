"""`towerline init`: a config proposed from a look at the files."""

import os
from collections.abc import Iterable

from configs import loading
from configs.errors import UserError
from towerline.init.catalogue import draft_catalogue
from towerline.init.draft import Draft
from towerline.init.log import draft_log, repeat_share
from towerline.init.sample import Sample
from transforms import reading
from transforms.runtime.progress import say
from transforms.storage import files

MANY_REPEATS = 0.05


def propose(
    log: str | os.PathLike[str],
    items: str | os.PathLike[str] | None = None,
    to: str | os.PathLike[str] = "config.yaml",
    overrides: Iterable[str] = (),
) -> str:
    """Writes a commented config that runs as it is, says what was unsure, and returns its path.

    Each override, such as `log.encoding=cp1252`, is taken as given and written into the config.
    """
    target = loading.absolute(to)
    if files.exists(target):
        raise UserError(f"{target} exists already. Remove it, or name another file with --to.")
    given: dict = {}
    for override in overrides:
        given = loading.overridden(given, override)

    config = Draft(given)
    events = Sample.of(loading.absolute(log), "log", config.section("log"))
    catalogue = (
        Sample.of(loading.absolute(items), "items", config.section("items")) if items else None
    )
    for sample in filter(None, (events, catalogue)):
        sample.draft.set("path", _relative(sample.table.path, os.path.dirname(target)))
    draft_log(events, catalogue)
    if catalogue:
        draft_catalogue(catalogue, events)
    if (share := repeat_share(events)) > MANY_REPEATS:
        doubt = (
            f"{share:.0%} of the sampled rows repeat a user's item, so repeats may be recommended."
        )
        config.set("exclude_seen", False, doubt)
    config.set("output", f"runs/{os.path.splitext(os.path.basename(target))[0]}")

    text = "\n".join(
        ["# Proposed by `towerline init`. Check the lines with comments.", *config.lines()]
    )
    files.write(target, f"{text}\n".encode())
    try:
        reading.check(loading.load(target))
    except UserError:
        files.remove(target)
        raise
    for doubt in config.doubts():
        say(f"Unsure of {doubt}")
    return target


def _relative(path: str, folder: str) -> str:
    """Files in or below the config's folder can move with it."""
    return path.removeprefix(f"{folder}/")
