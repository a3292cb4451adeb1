"""What has changed since the last run, and so what of the stored data set can be kept."""

import os
from dataclasses import dataclass, field, replace

from configs.config import Config
from configs.errors import UserError
from configs.section import fingerprint
from pipeline.events import blocklist
from pipeline.preprocess import folder
from pipeline.preprocess.repair import without_damage
from pipeline.preprocess.work import Work, entity_tables, features_of
from transforms.reading import NoFiles, SourceFile, list_files
from transforms.storage import files
from transforms.storage.manifest import Manifest
from transforms.storage.store import Store


@dataclass
class Changes:
    work: Work
    base: Manifest  # the last manifest, less all that is out of date
    raw: list[SourceFile]
    unread: list[SourceFile] = field(default_factory=list)
    reasons: list[str] = field(default_factory=list)
    has_leftovers: bool = False


def pending(config: Config) -> str | None:
    """Why preprocessing must run, or None when the data set is current."""
    changes = find_changes(config)
    untidy = "an interrupted run left files behind" if changes.has_leftovers else None
    return "; ".join(changes.reasons) or untidy


def find_changes(config: Config) -> Changes:
    store = Store(config.output)
    last = Manifest.latest(config.output) or Manifest()
    erased = blocklist.Blocklist.read(store.path(blocklist.NAME)) or blocklist.Blocklist()
    settings = _settings(config, erased)
    raw = _raw_files(config, last)
    work = Work(config, fingerprint(last.run, settings, raw)[:8], erased, settings)
    if not last.run:
        return Changes(work, last, raw, raw, ["there is no data set yet"])
    sizes = folder.stored_sizes(store)
    base, reasons = without_damage(last, store, sizes, {file.path for file in raw})
    changes = Changes(work, base, raw, reasons=reasons)
    changes.has_leftovers = bool(folder.leftovers(sizes, last))
    _follow_path(changes)
    _follow_settings(changes)
    _find_unread(changes)
    return changes


def _settings(config: Config, erased: blocklist.Blocklist) -> dict[str, str]:
    """A fingerprint for each kind of work that a change would redo."""
    data = config.data
    vocabulary = (data.min_count, data.max_vocabulary, data.hash_buckets)
    settings = {
        "log": fingerprint(config.log.row_settings()),
        "examples": fingerprint(data.history, config.seed),
        "days": fingerprint(data.retention_days, config.log.max_gap_days),
        "erased": fingerprint(erased.hashes),
    }
    for name, features in features_of(config).items():
        settings[f"{name} features"] = fingerprint(sorted(features.items()), vocabulary)
    for name, table in entity_tables(config).items():
        if table:
            settings[name] = fingerprint(table.row_settings(), list_files(table))
    return settings


def _raw_files(config: Config, last: Manifest) -> list[SourceFile]:
    try:
        return list_files(config.log)
    except NoFiles:
        if config.log.path != last.log_path:
            raise
        return []  # Raw files may be deleted once they have been read.


def _follow_path(changes: Changes) -> None:
    """A file that still exists outside a new `log.path` is no longer part of the log."""
    base, raw = changes.base, changes.raw
    paths = {file.path for file in raw}
    if changes.work.config.log.path == base.log_path:
        return
    changes.reasons.append("log.path changed")
    copies = {(os.path.basename(file.path), file.size) for file in raw}
    was_copied = any((os.path.basename(s.path), s.size) in copies for s in base.sources)
    base.sources = [s for s in base.sources if s.path in paths or not files.exists(s.path)]
    if not base.sources and not was_copied:
        changes.base = Manifest(settings=base.settings)


def _follow_settings(changes: Changes) -> None:
    base, raw, settings = changes.base, changes.raw, changes.work.settings
    changed = {
        key for key in settings | base.settings if settings.get(key) != base.settings.get(key)
    }
    if "log" in changed:
        _require_raw_files(base, raw)
        changes.base = Manifest()
        changes.reasons.append("the log's settings changed, so it is read again")
        return
    if changed & {"examples", "context features"}:
        base.days = []
        changes.reasons.append("the `data` settings or the seed changed, so all days are rebuilt")
    if "days" in changed:
        changes.reasons.append("data.retention_days or log.max_gap_days changed")
        paths = {file.path for file in raw}
        base.sources = [  # Days that had expired may be wanted again.
            replace(s, size=-1) if s.path in paths and "expired" in s.set_aside else s
            for s in base.sources
        ]
    if "erased" in changed:
        changes.reasons.append("a user was erased")
    for name in ("users", "items", "context"):
        if f"{name} features" in changed:
            base.features.pop(name, None)
            changes.reasons.append(f"the settings of the {name} features changed")
        elif name in changed:
            changes.reasons.append(f"the {name} table changed")


def _require_raw_files(base: Manifest, raw: list[SourceFile]) -> None:
    paths = {file.path for file in raw}
    gone = [s.path for s in base.sources if s.segments and (s.overwritten or s.path not in paths)]
    if gone:
        raise UserError(
            f"The `log` settings changed, so the log must be read again, but {len(gone):,} of its "
            f"files are gone or overwritten, such as {gone[0]}. Their events would be lost. "
            "Undo the change, put the files back, or choose another `output` to do without them."
        )


def _find_unread(changes: Changes) -> None:
    seen = {s.path: (s.size, s.modified) for s in changes.base.sources if not s.overwritten}
    changes.unread = [f for f in changes.raw if seen.get(f.path) != (f.size, f.modified)]
    new = sum(file.path not in seen for file in changes.unread)
    for count, kind in ((new, "new"), (len(changes.unread) - new, "changed")):
        if count:
            changes.reasons.append(f"{count:,} {kind} log file{'s' * (count > 1)}")
