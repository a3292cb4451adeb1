"""`towerline init`: a config proposed from a look at the files."""

import itertools
import os
import tempfile
from collections.abc import Iterable
from typing import Any

from configs import loading
from configs.errors import UserError
from configs.section import fingerprint
from towerline import frames
from towerline.frames import Frame
from towerline.init.draft import Draft
from towerline.init.entities import draft_catalogue, draft_users
from towerline.init.events import draft_events, repeat_share
from towerline.init.log import draft_log
from towerline.init.sample import Sample
from towerline.init.trial import tried
from transforms.dataset import Dataset
from transforms.runtime.progress import say
from transforms.storage import files
from transforms.storage.manifest import Manifest

MANY_REPEATS = 0.05
SHARED_IDS = 0.1  # of a frame's rows, from which it goes on with an earlier frame's log
Path = str | os.PathLike[str]


def propose(
    log: Path | Frame,
    items: Path | Frame | None = None,
    to: Path | None = None,
    overrides: Iterable[str] = (),
    users: Path | Frame | None = None,
) -> Any:
    """Proposes a config that runs as it is, and says what was unsure and how many rows it keeps.

    Args:
        log: A file, folder or glob, a pandas DataFrame or an Arrow table.
        items: The catalogue, in any of these forms.
        to: The YAML file to write, which must not exist. For files, the default is `config.yaml`.
        overrides: Settings such as `log.encoding=cp1252`, which are taken as given.
        users: The user table, in any of the forms of `log`.

    Returns:
        The path of the commented config. If a table is a frame and `to` is not given, nothing is
        written, and the config comes back as a dict that holds the frames.

    Example:
        >>> config = towerline.propose(events, items=products)
        >>> towerline.run(config)
    """
    tables = {
        n: t for n, t in {"log": log, "items": items, "users": users}.items() if t is not None
    }
    in_memory = {name: table for name, table in tables.items() if frames.is_frame(table)}
    target = loading.absolute(to or "config.yaml") if to or not in_memory else None
    if target and files.exists(target):
        raise UserError(f"{target} exists already. Remove it, or name another file with --to.")
    given: dict = {}
    for override in overrides:
        given = loading.overridden(given, override)

    draft = Draft(given)
    with tempfile.TemporaryDirectory() as scratch:
        paths = {
            name: f"{scratch}/{name}.parquet" if name in in_memory else loading.absolute(table)
            for name, table in tables.items()
        }
        for name, frame in in_memory.items():
            frames.write(frame, paths[name])
        sections = {name: draft.section(name) for name in paths}
        events = _fill(draft, sections, paths)
        stem = target and os.path.splitext(os.path.basename(target))[0]
        draft.set("output", f"runs/{stem}" if stem else _output_for_frame(events))
        report = tried(loading.validated(draft.settings(), "The proposal", ""))

    result: Any = target
    if target:
        _write(draft, sections, in_memory, target)
    else:
        result = frames.with_frames(draft.settings(), **in_memory)
        for name in in_memory:
            sections[name].replace("path", None)
        say("\n".join(draft.lines()))
    for line in [*(f"Unsure of {doubt}" for doubt in draft.doubts()), *report]:
        say(line)
    return result


def _fill(config: Draft, sections: dict[str, Draft], paths: dict[str, str]) -> Sample:
    """Proposes the settings of each table, and returns the sampled events."""
    samples = {}
    for name, path in paths.items():
        sections[name].set("path", path)
        samples[name] = Sample.of(path, name, sections[name])
    events = draft_log(samples["log"], samples.get("items"))
    draft_events(events)
    if "items" in samples:
        draft_catalogue(samples["items"], events)
    if "users" in samples:
        draft_users(samples["users"], events)
    if (share := repeat_share(events)) > MANY_REPEATS:
        doubt = f"{share:.0%} of the sampled events are repeats, so repeats may be recommended."
        config.set("exclude_seen", False, doubt)
    return events


def _output_for_frame(log: Sample) -> str:
    """The folder of an earlier frame with these columns and some of these ids, or a new one."""
    for number in itertools.count():
        output = f"runs/notebook-{fingerprint(sorted(log.columns), number)[:4]}"
        if not Manifest.latest(loading.absolute(output)):
            break
        dataset = Dataset.open(loading.absolute(output))
        shares = (
            log.overlap(name, dataset.ids(f"{role}s"))
            for role in ("user", "item")
            for name in log.draft.get_all(role)[:1]
            if name in log.columns
        )
        if max(shares, default=0) > SHARED_IDS:
            break
    return output


def _write(draft: Draft, sections: dict[str, Draft], kept: dict[str, Frame], target: str) -> None:
    """A config file can only name files, so frames are saved where `run` would save them."""
    folder = os.path.dirname(target)
    for name, section in sections.items():
        path = section.get("path")
        if name in kept:
            path = loading.frame_path(loading.absolute(draft.get("output"), folder), name)
            frames.write(kept[name], path)
        section.replace("path", path.removeprefix(f"{folder}/"))  # Files nearby can move with it.
    lines = ["# Proposed by `towerline init`. Check the lines with comments.", *draft.lines(), ""]
    files.write(target, "\n".join(lines).encode())
