"""What the model holds of each user, so that a caller needs only an id: a past, and dislikes.

Dislikes lie in a file beside the weights, as int64 pairs: the hash of a user's id, and an item's
row in the index. A user needs no events to be in it, and a new dislike needs no training.
"""

from pathlib import Path

import numpy as np
import pyarrow as pa
import tensorflow as tf

from configs.sections.serving import MAX_WIDTH
from trainer.export.graph import FilledOnLoad
from trainer.export.model.checks import bounded
from trainer.model.embeddings import id_hashes
from trainer.ops.ranges import column, flat
from trainer.ops.variables import take
from trainer.ranking.rules import NOBODY
from transforms.arrays import positions_in, whole
from transforms.pasts import Pasts
from transforms.storage import versions


class StoredPasts(tf.Module):
    """What a request needs of a past: its `latest` events, which the model reads, after the first
    event of each older item, which must be excluded. That is at most MAX_WIDTH entries a user.

    Numbers are stored one higher, so that 0 is padding, and in the fewest bytes that hold them.
    """

    def __init__(self, pasts: Pasts, latest: int) -> None:
        super().__init__()
        lengths, kept = np.diff(pasts.splits), np.ones(len(pasts.items), bool)
        for user in np.flatnonzero(lengths > latest):
            start, stop = pasts.splits[user], pasts.splits[user + 1] - latest
            firsts = np.sort(np.unique(pasts.items[start:stop], return_index=True)[1])
            firsts = firsts[latest - MAX_WIDTH :]
            kept[start:stop], lengths[user] = False, latest + len(firsts)
            kept[start + firsts] = True
        self.users = len(lengths)
        self.splits = _after_zero(np.append(0, np.cumsum(lengths)))
        columns = [pasts.items] if pasts.types is None else [pasts.items, pasts.types]
        self.columns = [_after_zero(values[kept] + 1) for values in columns]

    def of(self, users: tf.Tensor) -> list[tf.Tensor]:
        """The items [B, ?] of these identities, and any event types. -1 is padding."""
        users = tf.where(users < self.users, users, -1)  # The later ones have no events.
        bounds = tf.cast(take(self.splits, tf.add(column(users), [1, 2])), tf.int64)
        starts, ends = tf.split(bounds, 2, axis=1)
        width = bounded(tf.reduce_max(ends - starts), tf.size(users), "The users' stored pasts")
        places = starts + tf.range(1, width + 1)
        places *= tf.cast(places <= ends, tf.int64)
        return [tf.cast(take(values, places), tf.int32) - 1 for values in self.columns]


def _after_zero(values: np.ndarray) -> tf.Variable:
    narrow = np.zeros(1 + len(values), np.min_scalar_type(values.max(initial=0)))
    narrow[1:] = values
    return tf.Variable(narrow, trainable=False)


def dislikes_file(pairs: pa.Table, items: pa.Array) -> bytes:
    """From the ids `user` and `item`, for a version whose rows hold these `items`."""
    hashes, rows = id_hashes(whole(pairs["user"])).numpy(), positions_in(pairs["item"], items)
    listed = np.stack([hashes, rows], 1)[rows >= 0]
    return listed[np.argsort(listed[:, 0], kind="stable")].astype("<i8").tobytes()


class Dislikes(FilledOnLoad):
    """It is saved with an empty file, which is replaced as the version is published."""

    def __init__(self, assets: Path) -> None:
        super().__init__()
        path = assets / Path(versions.DISLIKES).name
        path.touch()
        self.state.file = tf.saved_model.Asset(str(path))
        self.state.users = tf.Variable(tf.zeros([1, 0], tf.int64), False, shape=[1, None])
        self.state.rows = tf.Variable([NOBODY], False, shape=[None])

    def _initialize(self) -> None:
        numbers = tf.io.decode_raw(tf.io.read_file(self.state.file.asset_path), tf.int64)
        users, rows = tf.unstack(tf.reshape(numbers, [-1, 2]), axis=1)
        self.state.users.assign(tf.expand_dims(users, 0), read_value=False)
        self.state.rows.assign(tf.concat([[NOBODY], tf.cast(rows, tf.int32)], 0), read_value=False)

    def of(self, user_id: tf.Tensor) -> tf.Tensor:
        """[B, ?] rows for the ids [B], padded with NOBODY."""
        users, asked = tf.convert_to_tensor(self.state.users), id_hashes(user_id)[None]
        starts = column(flat(tf.raw_ops.LowerBound(sorted_inputs=users, values=asked)))
        stops = column(flat(tf.raw_ops.UpperBound(sorted_inputs=users, values=asked)))
        width = bounded(tf.reduce_max(stops - starts), tf.size(user_id), "The users' dislikes")
        places = starts + tf.range(1, width + 1)
        return take(self.state.rows, places * tf.cast(places <= stops, tf.int32))
