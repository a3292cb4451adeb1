"""Each user's past, stored in the model so that a caller needs only a user id."""

import numpy as np
import tensorflow as tf

from configs.sections.serving import MAX_WIDTH
from trainer.export.model.checks import bounded
from trainer.model.variables import take
from trainer.ops.ranges import column
from transforms.pasts import Pasts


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
