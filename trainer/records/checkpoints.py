"""The checkpoints of an output folder: the latest, and that of each version in `serving`.

A rollback, a refused model and an unlearned day all go back to one of the older ones. Each lives
exactly as long as its version, so erasure and retention reach both. Imports no TensorFlow.
"""

import re
from collections.abc import Collection

from trainer.records.export import Export
from trainer.records.training import FOLDER, TrainingRecord
from transforms.storage import files

BOARDS_KEPT = 30
_CHECKPOINT = re.compile(r"/\.?([0-9a-f]{16})\.(\w+\.npz|record\.json)(\.\w+\.partial)?$")
_BOARD = re.compile(r"/([0-9a-f]{16})/events\.out\.tfevents\.(\d+)\.[^/]+$")


def kept(output: str) -> list[TrainingRecord]:
    """The versions' checkpoints, newest first."""
    records = (of(output, export) for export in reversed(Export.all(output)))
    return [record for record in records if record]


def of(output: str, export: Export) -> TrainingRecord | None:
    """The checkpoint from which a version was made, if it is still stored."""
    paths = [TrainingRecord.path(output)]
    paths += [path for path in _stored(output) if path.endswith(".record.json")]
    records = (TrainingRecord.read_in(output, path) for path in paths)
    return next((record for record in records if record and export.is_from(record)), None)


def keep(output: str, record: TrainingRecord) -> None:
    """Stores a record beside the latest one, for as long as a version needs it."""
    record.write(files.join(output, FOLDER, f"{record.fingerprint}.record.json"))


def make_latest(output: str, record: TrainingRecord) -> None:
    """Its files must be in place. The checkpoint that it follows stays if a version needs it."""
    if before := TrainingRecord.latest(output):
        keep(output, before)
    record.write(TrainingRecord.path(output))
    prune(output)


def prune(output: str, leaving: Collection[int] = ()) -> None:
    """Deletes the checkpoints that no version needs, or only versions that are `leaving`."""
    latest = TrainingRecord.latest(output)
    if latest is None:
        return
    exports = [export for export in Export.all(output) if export.version not in leaving]
    wanted = {record.fingerprint for e in exports if (record := of(output, e))}
    wanted.add(latest.fingerprint)
    files.remove(
        *(
            path
            for path, name in _stored(output).items()
            if name not in wanted or path.endswith((".partial", ".progress.npz"))
        )
    )
    _prune_boards(output, latest.first_run)


def _stored(output: str) -> dict[str, str]:
    """The fingerprint in the name of each file that training wrote, by path."""
    paths = files.listing(files.join(output, FOLDER))
    return {path: match[1] for path in paths if (match := _CHECKPOINT.search(path))}


def _prune_boards(output: str, first_run: str) -> None:
    """Keeps TensorBoard's files of the newest runs, and of the one that began the model."""
    folder = files.join(output, "tensorboard")
    matches = filter(None, map(_BOARD.search, files.listing(folder)))
    newest_first = sorted(matches, key=lambda match: -int(match[2]))
    old = [match for match in newest_first[BOARDS_KEPT:] if match[1] != first_run]
    files.remove(*(match.string for match in old))
    runs = (files.join(folder, match[1]) for match in old)
    files.remove(*{run for run in runs if not files.listing(run)})
