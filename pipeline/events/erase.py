"""Erases users from the stored data, for good."""

from collections.abc import Sequence

import pyarrow as pa

from configs.config import Config
from configs.errors import UserError
from pipeline.events import blocklist
from pipeline.preprocess.stage import preprocess
from transforms.arrays import positions_in
from transforms.dataset import Dataset
from transforms.hashing import hash_column
from transforms.reading import values
from transforms.runtime.progress import say
from transforms.storage import files


def erase(config: Config, users: Sequence[str], beam_flags: Sequence[str] = ()) -> None:
    """Removes their events, ids and features, and leaves them out of every later read."""
    ids = values.ids(pa.array(users, pa.string())).values  # Spelled as the log's are: 17.0 is 17.
    if ids.null_count:
        raise UserError("A user id cannot be empty.")
    path = files.join(config.output, blocklist.NAME)
    before = blocklist.Blocklist.read(path) or blocklist.Blocklist()
    known = positions_in(ids, Dataset.open(config.output).ids("users")) >= 0
    for user in ids.filter(~known & ~before.holds(ids)).to_pylist():
        say(f"User {user!r} is not in the data set, and will be left out should they appear.")
    hashes = sorted({*before.hashes, *hash_column(ids).tolist()})
    blocklist.Blocklist(hashes=hashes).write(path)
    preprocess(config, beam_flags, read_log=False)  # A bad new file must not stand in the way.
