"""Brings the data set up to date with the raw files and the config."""

from collections.abc import Sequence
from dataclasses import replace

from configs.config import Config
from pipeline.events import set_aside
from pipeline.preprocess import folder, job
from pipeline.preprocess.review import review
from pipeline.preprocess.status import find_changes
from pipeline.runner import beam_job, is_distributed
from transforms import reading
from transforms.runtime.progress import say
from transforms.storage import files
from transforms.storage.manifest import Manifest
from transforms.storage.store import Store


def preprocess(
    config: Config,
    beam_flags: Sequence[str] = (),
    read_log: bool = True,
    amended: Manifest | None = None,
    accepts_catalogue: bool = False,
) -> None:
    """Does only what is new. Until its last step, readers see the data set as it was.

    Args:
        config: the project.
        beam_flags: Beam's pipeline options, such as `--runner=DataflowRunner`.
        read_log: whether to read the new and changed log files.
        amended: the stored manifest with a user's decision in it, to start from.
        accepts_catalogue: whether to use the catalogue unchecked.
    """
    changes, store = find_changes(config, read_log, amended), Store(config.output)
    has_events = any(source.segments and source.is_used for source in changes.base.sources)
    if not has_events and not amended:
        reading.check(config)
    if changes.has_leftovers or not changes.base.run:
        folder.sweep(store)
    if not changes.reasons:
        return
    try:
        with beam_job(beam_flags) as pipeline:
            changes.work = replace(
                changes.work,
                accepts_catalogue=accepts_catalogue,
                is_distributed=is_distributed(pipeline),
            )
            job.build(pipeline, changes)
        # The launcher holds the lock, so it publishes: a job that outlives it changes nothing.
        if draft := Manifest.read(changes.work.draft):  # A dry run writes none.
            if read_log and (again := review(draft, changes, amended)):
                return preprocess(config, beam_flags, read_log, again, accepts_catalogue)
            files.rename([changes.work.draft], [Manifest.path(config.output)])
            _report(draft, store)
    finally:
        folder.sweep(store)


def _report(new: Manifest, store: Store) -> None:
    users, items = (new.entities[name].count for name in ("users", "items"))
    superseded = f" and superseded {new.superseded:,}" if new.superseded else ""
    say(
        f"Added {new.added:,} events{superseded}. "
        f"Built {new.days_built:,} of {len(new.days):,} days. The data set has "
        f"{new.rows_used:,} events, {users:,} users and {items:,} items."
    )
    reasons = {f"the log's {new.rows_read:,} rows": new.rows_set_aside}
    reasons |= {f"the {name}": t.rejects.reasons for name, t in new.entities.items() if t.rejects}
    for whose, counts in reasons.items():
        if counts:
            say(f"Set aside of {whose}: {set_aside.summary(counts)}.")
    if any(counts.keys() - {"superseded", "withdrawn", "held"} for counts in reasons.values()):
        say(f"Rows set aside are listed in {store.path(set_aside.NAME)}")
    for note in new.notes:
        say(note)
    for held in new.newly_held:
        say(f"{held} Mend it, or let it in with `towerline accept`.")
