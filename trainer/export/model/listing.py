"""The index keeps items in an order of its own. This maps its rows to identities and ids."""

import numpy as np
import pyarrow as pa
import tensorflow as tf

from trainer.export.graph import NOBODY
from trainer.model.variables import take
from transforms.arrays import stable_order


class Listing(tf.Module):
    """Each table starts with an entry for -1, which is padding."""

    def __init__(self, order: np.ndarray, ids: pa.Array) -> None:
        """Row r holds the identity `order[r]`. `ids` is by identity."""
        super().__init__()
        self._identities, self._rows = (
            tf.Variable(np.append(NOBODY, table).astype(np.int32), trainable=False)
            for table in (order, stable_order(order))
        )
        by_row = ids.take(order).to_numpy(zero_copy_only=False)
        self._ids = tf.Variable(np.append("", by_row), dtype=tf.string, trainable=False)

    def rows(self, identities: tf.Tensor) -> tf.Tensor:
        return take(self._rows, identities + 1)

    def identities(self, rows: tf.Tensor) -> tf.Tensor:
        return take(self._identities, rows + 1)

    def ids(self, rows: tf.Tensor) -> tf.Tensor:
        return take(self._ids, rows + 1)
