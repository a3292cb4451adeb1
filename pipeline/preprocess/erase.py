"""Erases users from the stored data, for good."""

from collections.abc import Sequence
from dataclasses import replace

import pyarrow as pa

from configs.config import Config
from configs.errors import UserError
from configs.loading import frame_path
from pipeline.events import saved_frames
from pipeline.events.blocklist import Blocklist
from pipeline.preprocess.stage import preprocess
from transforms.arrays import positions_in
from transforms.dataset import Dataset
from transforms.hashing import hash_column
from transforms.reading import SourceFile, list_files, values
from transforms.runtime.progress import say
from transforms.storage import files
from transforms.storage.manifest import Manifest


def erase(config: Config, users: Sequence[str], beam_flags: Sequence[str] = ()) -> None:
    """Removes their events, ids and features, and leaves them out of every later read."""
    ids = values.ids(pa.array(users, pa.string())).values  # Spelled as the log's are: 17.0 is 17.
    if ids.null_count:
        raise UserError("A user id cannot be empty.")
    before, dataset = Blocklist.of(config.output), Dataset.open(config.output)
    known = positions_in(ids, dataset.ids("users")) >= 0
    for user in ids.filter(~known & ~before.holds(ids)).to_pylist():
        say(f"User {user!r} is not in the data set, and will be left out should they appear.")
    hashes = sorted({*before.hashes, *hash_column(ids).tolist()})
    Blocklist(hashes=hashes).write(Blocklist.path(config.output))
    frame = _saved_log(config)
    saved_frames.scrub(config)
    amended = _restamped(dataset.manifest, frame, _saved_log(config))
    # A bad new file must not stand in the way.
    preprocess(config, beam_flags, read_log=False, amended=amended)


def _saved_log(config: Config) -> list[SourceFile]:
    path = frame_path(config.output, "log")
    return list_files(config.log) if config.log.path == path and files.exists(path) else []


def _restamped(manifest: Manifest, read: list[SourceFile], now: list[SourceFile]) -> Manifest:
    """A frame that had been read needs no second reading for having lost the erased rows."""
    rewritten, sources = dict(zip(read, now, strict=True)), []
    for source in manifest.sources:
        file = rewritten.get(SourceFile(source.path, source.size, source.modified))
        sources.append(replace(source, size=file.size, modified=file.modified) if file else source)
    return manifest.model_copy(update={"sources": sources})
