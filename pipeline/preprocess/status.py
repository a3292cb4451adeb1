"""What has changed since the last run, and so what of the stored data set can be kept."""

from dataclasses import dataclass, field, replace

from configs.config import Config
from configs.errors import UserError
from configs.section import changed_keys, fingerprint
from pipeline.events.blocklist import Blocklist
from pipeline.events.rewrites import moved
from pipeline.events.sources import as_removed
from pipeline.events.work import Work, entity_tables, features_of
from pipeline.preprocess import folder
from pipeline.preprocess.folder import started_again, unbuilt, unread, without_damage
from transforms.reading import NoFiles, SourceFile, delta, guests, list_files
from transforms.storage.events import UNREAD, Source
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


def pending(config: Config, read_log: bool = True) -> str | None:
    """Why preprocessing must run, or None when the data set is current.

    Args:
        config: the project.
        read_log: whether new and changed log files count.
    """
    changes = find_changes(config, read_log)
    untidy = "an interrupted run left files behind" if changes.has_leftovers else None
    return "; ".join(changes.reasons) or untidy


def find_changes(config: Config, read_log: bool = True, last: Manifest | None = None) -> Changes:
    """Compares the files and the config with `last`, which by default is the stored manifest."""
    store = Store(config.output)
    last = last or Manifest.latest(config.output) or Manifest()
    erased = Blocklist.of(config.output)
    users = ["user", *config.log.user_columns]
    withdrawals = tuple(erased.scrubbed_rule(each, users) for each in last.withdrawals)
    settings = _settings(config, erased) | guests.carried_over(config.log, last.settings)
    if rules := [each.where for each in withdrawals if each.where]:
        settings["where"] = fingerprint(rules)
    raw = _raw_files(config, last, read_log)
    run = fingerprint(last.run, settings, raw, last.unapplied, read_log)[:8]
    work = Work(config, run, erased, settings, withdrawals)
    if not last.run:
        return Changes(work, last, raw, raw, ["there is no data set yet"])
    paths, sizes = {file.path for file in raw}, folder.stored_sizes(store)
    reasons = [last.unapplied] if last.unapplied else []
    if read_log and last.waiting_until is not None and last.waiting_until <= work.clock:
        reasons.append("the clock has reached rows that were dated ahead")
    if config.log.path != last.log_path and raw:
        reasons.append("log.path changed")
        last = last.model_copy(update={"sources": moved(last.sources, paths)})
    if read_log or settings["log"] != last.settings["log"]:  # Only then are their successors read.
        last, removals = _with_delta_tables(last, paths, config.exclude_seen)
        reasons += removals
    base, damage = without_damage(last, store, sizes, paths)
    changes = Changes(work, base, raw, reasons=reasons + damage)
    changes.has_leftovers = bool(folder.leftovers(sizes, last))
    _follow_settings(changes)
    _find_unread(changes, read_log)
    return changes


def _settings(config: Config, erased: Blocklist) -> dict[str, str]:
    """A fingerprint for each kind of work that a change would redo."""
    data = config.data
    vocabulary = (data.min_count, data.max_vocabulary, data.hash_buckets)
    settings = {
        "log": fingerprint(config.log.row_settings()),
        "examples": fingerprint(data.history, config.seed),
        "days": fingerprint(data.retention_days, config.log.max_gap_days),
        "erased": fingerprint(erased.hashes),
    }
    if not config.exclude_seen:
        settings["repeats"] = "count"
    for name, features in features_of(config).items():
        settings[f"{name} features"] = fingerprint(sorted(features.items()), vocabulary)
    for name, table in entity_tables(config).items():
        if table:
            settings[name] = fingerprint(table.row_settings(), list_files(table))
    return settings


def _raw_files(config: Config, last: Manifest, read_log: bool) -> list[SourceFile]:
    try:
        return list_files(config.log)
    except NoFiles:
        if not last.run or (read_log and config.log.path != last.log_path):
            raise
        return []  # Raw files may be deleted once they have been read.


def _with_delta_tables(
    last: Manifest, paths: set[str], exclude_seen: bool
) -> tuple[Manifest, list[str]]:
    """Gives each source its Delta table, and takes those that are no longer live out of use."""
    sources, reasons = list(last.sources), []
    for root in sorted(set(filter(None, map(delta.root_of, paths)))):
        version, before = delta.version_of(root), list(sources)
        for at, source in enumerate(sources):
            if source.is_current and delta.lies_in(source.path, root):
                is_live = version.file(source.path)
                sources[at] = replace(source, table=root) if is_live else as_removed(source, root)
        if sources != before:
            reasons.append(f"the Delta table {root} was rewritten")
    # Copies of a row that were counted by file now count by table.
    joined = any(
        now.table and not was.table for now, was in zip(sources, last.sources, strict=True)
    )
    days = unbuilt(last.days) if joined and last.duplicates and not exclude_seen else last.days
    return last.model_copy(update={"sources": sources, "days": days}), reasons


def _follow_settings(changes: Changes) -> None:
    base, raw, settings = changes.base, changes.raw, changes.work.settings
    changed = set(changed_keys(base.settings, settings))
    if "log" in changed:
        changes.base = _to_read_again(base, raw)
        changes.reasons.append("the log's settings changed, so it is read again")
        return
    if changed & {"examples", "context features"}:
        base.days = unbuilt(base.days)
        changes.reasons.append("the `data` settings or the seed changed, so all days are rebuilt")
    elif "repeats" in changed and (base.duplicates or "repeats" in base.settings):
        base.days = unbuilt(base.days)
        changes.reasons.append("repeated rows count differently now, so all days are rebuilt")
    if "days" in changed:
        changes.reasons.append("data.retention_days or log.max_gap_days changed")
        paths = {file.path for file in raw}
        base.sources = [  # Days that had expired may be wanted again.
            replace(s, size=UNREAD)
            if s.is_current and s.path in paths and "expired" in s.set_aside
            else s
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


def _to_read_again(base: Manifest, raw: list[SourceFile]) -> Manifest:
    """Stored events that the raw files may not give again stay in the store, as superseded."""
    stamps = {file.path: (file.size, file.modified) for file in raw}
    present = {s.path: s for s in base.sources if s.is_current and s.path in stamps}
    gone = [
        s.path for s in base.sources if s.segments and s.is_used and s is not present.get(s.path)
    ]
    if gone:
        raise UserError(
            f"The `log` settings changed, so the log must be read again, but {len(gone):,} of its "
            f"files are gone or overwritten, such as {gone[0]}. Their events would be lost. "
            "Undo the change, put the files back, or choose another `output` to do without them."
        )
    same = {s.path: s for s in present.values() if stamps[s.path] == (s.size, s.modified)}
    settings = base.settings["log"]
    superseded = [
        replace(s, state="superseded", withdrawn=False, settings=s.settings or settings)
        for s in base.sources
        if s.segments and s is not same.get(s.path)
    ]
    sources = [unread(same.get(path) or Source(path, 0, 0)) for path in stamps]
    return started_again(base, superseded + sources)


def _find_unread(changes: Changes, read_log: bool) -> None:
    seen = {s.path: (s.size, s.modified) for s in changes.base.sources if s.is_current}
    changes.unread = [f for f in changes.raw if seen.get(f.path) != (f.size, f.modified)]
    if not read_log:  # Still, what the store has lost or can no longer use is read.
        changes.unread = [f for f in changes.unread if f.path in seen and seen[f.path][0] == UNREAD]
    new = sum(file.path not in seen for file in changes.unread)
    for count, kind in ((new, "new"), (len(changes.unread) - new, "changed")):
        if count:
            changes.reasons.append(f"{count:,} {kind} log file{'s' * (count > 1)}")
