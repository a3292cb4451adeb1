"""Compares the output folder with its manifest: what is left over, and what is damaged."""

import os
import re
from contextlib import suppress
from dataclasses import replace

from configs.errors import UserError
from transforms.storage import files
from transforms.storage.events import CATALOGUE, UNREAD, Source
from transforms.storage.manifest import Manifest, StoredDay
from transforms.storage.store import Store

_FOLDERS = ("events", "data", "index", "transform")
_MARK = r"[a-z]+-[0-9a-f]{8}-[0-9a-f]{12}"  # See `Work.name`. Nothing without it is ever deleted.
_OURS = re.compile(
    rf"(events|index|transform|data/day=[\d-]+)/"
    rf"({_MARK}\.(parquet|arrow|tfrecord|json)|\.{_MARK}\.\w+\.\w{{32}}\.partial)"
    rf"|transform/{_MARK}/.*"
)


def stored_sizes(store: Store) -> dict[str, int]:
    """The size of each file that preprocessing wrote, by name."""
    root = store.path("")
    found = (file for folder in _FOLDERS for file in files.listing(store.path(folder)).items())
    sizes = {path.removeprefix(root): size for path, size in found}
    return {name: size for name, size in sizes.items() if _OURS.fullmatch(name)}


def leftovers(sizes: dict[str, int], manifest: Manifest) -> set[str]:
    """The files that were replaced, or that a run left when it died."""
    used = {file.name for file in manifest.stored_files()}
    graphs = tuple(f"{fitted.graph}/" for fitted in manifest.features.values())
    return {name for name in sizes.keys() - used if not name.startswith(graphs)}


def sweep(store: Store) -> None:
    """Deletes the leftovers, and the folders that this empties."""
    unused = leftovers(stored_sizes(store), Manifest.latest(store.root) or Manifest())
    files.remove(*map(store.path, unused))
    emptied = {store.path(os.path.dirname(name)) for name in unused}
    scratch = [folder for folder, _, _ in os.walk(store.path("transform"))]
    for folder in sorted([*emptied, *scratch, *map(store.path, _FOLDERS)], reverse=True):
        with suppress(OSError):  # Only an empty folder goes, and object stores have none.
            os.rmdir(folder)


def without_damage(
    last: Manifest, store: Store, sizes: dict[str, int], raw_paths: set[str]
) -> tuple[Manifest, list[str]]:
    """The part of the manifest that can be trusted, and what was wrong with the rest."""
    bad = {file.name for file in last.stored_files() if sizes.get(file.name) != file.size}
    graphs = [fitted.graph for fitted in last.features.values()]
    bad |= {graph for graph in graphs if f"{graph}/transform_fn/saved_model.pb" not in sizes}
    base = last.model_copy(update={"features": dict(last.features)})
    if not bad:
        return base, []

    base.sources = [_usable(source, bad, store, raw_paths) for source in last.sources]
    lost_days = [day.number for day in last.days if bad & {shard.name for shard in day.shards}]
    for span in (*last.spans, *last.duplicates):
        lost_days += range(span.first_day, span.last_day + 1) if span.file.name in bad else []
    lost = set(lost_days)
    base.days = [replace(day, shards=()) if day.number in lost else day for day in last.days]
    base.spans = [span for span in last.spans if span.file.name not in bad]
    base.duplicates = [span for span in last.duplicates if span.file.name not in bad]
    for name, fitted in last.features.items():
        if bad & {fitted.graph, fitted.vocabulary.name}:
            del base.features[name]
            base.days = unbuilt(base.days) if name == "context" else base.days
    for name, table in last.entities.items():
        if table.rejects and table.rejects.file.name in bad:
            base.entities = base.entities | {name: replace(table, inputs="", rejects=None)}
    if any(table.file.name in bad for table in last.entities.values()):
        base = started_again(last, base.sources)
    if bad & {file.name for file in last.activity.values()}:
        base.activity = {}
    if last.dislikes and last.dislikes.file.name in bad:
        base.dislikes = None
    others = f" (and {len(bad) - 1:,} more)" * (len(bad) > 1)
    return base, [f"{store.path(min(bad))} is damaged or missing{others}, and is rebuilt"]


def unbuilt(days: list[StoredDay]) -> list[StoredDay]:
    return [replace(day, shards=()) for day in days]


def started_again(last: Manifest, sources: list[Source]) -> Manifest:
    """Nothing is derived yet, and what the user decided still stands."""
    return Manifest(
        settings=last.settings,
        log_path=last.log_path,
        sources=sources,
        present=last.present,
        held=[each for each in last.held if each.name != CATALOGUE],
        accepted=last.accepted,
        withdrawals=last.withdrawals,
    )


def unread(source: Source) -> Source:
    """What stands for a file that must be read again from nothing."""
    return Source(source.path, UNREAD, 0, version=source.version, withdrawn=source.withdrawn)


def _usable(source: Source, bad: set[str], store: Store, raw_paths: set[str]) -> Source:
    segments = [part.file.name for part in source.segments if part.file.name in bad]
    rejects = tuple(part for part in source.rejects if part.file.name not in bad)
    if not segments and rejects == source.rejects:
        return source
    if source.is_current and source.path in raw_paths:
        return unread(source)
    if not source.is_used:  # Nothing depends on it, so its loss need not stop every run.
        whole = tuple(part for part in source.segments if part.file.name not in bad)
        return replace(source, segments=whole, rejects=rejects)
    if segments:
        raise UserError(
            f"{store.path(segments[0])} is damaged or missing, and it held the only copy of events "
            f"from {source.path}. Restore either file, or choose another `output` to do without."
        )
    return replace(source, rejects=rejects)
