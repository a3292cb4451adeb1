"""`towerline init`: a config proposed from a look at the files."""

import itertools
import os
from collections import Counter
from collections.abc import Iterable
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from configs import loading
from configs.config import Config
from configs.errors import UserError
from configs.mistakes import validated
from configs.section import fingerprint
from towerline import frames
from towerline.frames import Frame
from towerline.init.draft import Draft
from towerline.init.entities import draft_catalogue, draft_users
from towerline.init.events import draft_events
from towerline.init.roles import draft_roles
from towerline.init.sample import Sample, sampled_paths
from transforms import reading
from transforms.dataset import Dataset
from transforms.reading.times import DAY
from transforms.runtime.progress import say
from transforms.storage import files, temporary
from transforms.storage.manifest import Manifest

MANY_REPEATS = 0.05
SHARED_IDS = 0.1  # of a frame's rows, from which it goes on with an earlier frame's log
_TRIED_BYTES = 16_000_000  # Repeats show only in many days, so more small files are read.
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
    offered = {"log": log, "items": items, "users": users}
    tables = {name: table for name, table in offered.items() if table is not None}
    in_memory = {name: table for name, table in tables.items() if frames.is_frame(table)}
    target = loading.absolute(to or "config.yaml") if to or not in_memory else None
    if target and files.exists(target):
        raise UserError(f"{target} exists already. Remove it, or name another file with --to.")
    given: dict = {}
    for override in overrides:
        given = loading.overridden(given, override)

    draft = Draft(given)
    with temporary.folder() as scratch:
        paths = {
            name: f"{scratch}/{name}.parquet" if name in in_memory else loading.absolute(table)
            for name, table in tables.items()
        }
        for name, frame in in_memory.items():
            frames.write(frame, paths[name])
        sections = {name: draft.section(name) for name in paths}
        samples = {name: Sample.of(path, name, sections[name]) for name, path in paths.items()}
        events = draft_roles(samples["log"], samples.get("items"))
        draft_events(events)
        if "items" in samples:
            draft_catalogue(samples["items"], events)
        if "users" in samples:
            draft_users(samples["users"], events)
        for sample in samples.values():
            sample.draft_fill_down()
        stem = target and os.path.splitext(os.path.basename(target))[0]
        draft.set("output", f"runs/{stem}" if stem else _output_for_frame(events))
        report = _try(validated(Config, draft.settings(), "The proposal", loading.absolute), draft)

    result: Any = target
    if target:
        _write(draft, sections, in_memory, target)
    else:
        result = frames.with_frames(draft.settings(), **in_memory)
        for name in in_memory:
            sections[name].set("path", None)
        say("\n".join(draft.lines()))
    for line in [*(f"Unsure of {doubt}" for doubt in draft.doubts()), *report]:
        say(line)
    return result


def _try(config: Config, draft: Draft) -> list[str]:
    """Reads a sample as a run would, proposes `exclude_seen`, and says how many rows are kept."""
    reading.check(config)
    log, paths = config.log, sampled_paths(config.log, _TRIED_BYTES)
    firsts = (next(reading.read_log(reading.Piece(p), log, lenient=True), None) for p in paths)
    batches = [batch for batch in firsts if batch]
    kept = pa.concat_tables(batch.rows for batch in batches)
    set_aside = pa.concat_tables(batch.set_aside for batch in batches)
    rows = len(kept) + len(set_aside)
    if (share := _repeat_share(kept)) > MANY_REPEATS:
        doubt = f"{share:.0%} of the sampled events are repeats, so repeats may be recommended."
        draft.set("exclude_seen", False, doubt)
    said = [f"This keeps {len(kept):,} of the {rows:,} rows sampled ({len(kept) / rows:.0%})."]
    reasons = Counter(set_aside["reason"].to_pylist())
    said += [f"  {count:,} set aside: {reason}" for reason, count in reasons.most_common(4)]
    if set_aside["malformed"].to_numpy().sum() > log.max_malformed * rows:
        said.append("That is too many malformed rows for a run: see `log.max_malformed`.")
    if config.items and len(kept):
        ids = reading.read_entities(config.items).rows["id"].combine_chunks()
        share = pc.is_in(kept["item"], ids).to_numpy().mean()
        said.append(f"The catalogue has the item of {share:.0%} of the rows kept.")
    return said


def _repeat_share(events: pa.Table) -> float:
    """The share of events that do again what the user did to that item in an earlier hour."""
    hours = pc.divide(events["time"], DAY // 24)
    if pc.count_distinct(hours).as_py() <= 1:
        hours = pa.array(range(len(events)), pa.int64())
    deed = [name for name in ("user", "item", "event") if name in events.column_names]
    chosen = events.select(deed).append_column("hour", hours).filter(events["label"]).drop_null()
    visits = chosen.group_by([*deed, "hour"]).aggregate([])
    return 1 - len(visits.group_by(deed).aggregate([])) / len(visits) if visits else 0.0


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
        section.set("path", path.removeprefix(f"{folder}/"))  # Files nearby can move with it.
    lines = ["# Proposed by `towerline init`. Check the lines with comments.", *draft.lines(), ""]
    files.write(target, "\n".join(lines).encode())
