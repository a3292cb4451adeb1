"""Which items have which tags, such as `genres=Comedy`."""

from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import tensorflow as tf

from trainer.export.rows import flat
from trainer.model.variables import take

UNKNOWN = 0


class Required(NamedTuple):
    """Row `rows[i]` of a request requires `tags[i]`. No pair comes twice."""

    rows: tf.Tensor
    tags: tf.Tensor


class Tags(tf.Module):
    """One sorted list of `tag * size + item` both lists a tag's items and tests any pair."""

    def __init__(self, tags: pa.Array) -> None:
        super().__init__()
        self.size = len(tags)
        names = pc.list_flatten(tags).dictionary_encode()
        numbers = names.indices.to_numpy().astype(np.int64) + 1
        pairs = np.sort(numbers * self.size + pc.list_parent_indices(tags).to_numpy())
        pairs = np.append(pairs, np.iinfo(np.int64).max)  # Any search ends on an element.
        pairs = pairs[np.append(True, pairs[1:] != pairs[:-1])]
        starts = np.searchsorted(pairs, np.arange(len(names.dictionary) + 2) * self.size)

        keys = tf.constant(["", *names.dictionary.to_pylist()])
        self.numbers = tf.lookup.StaticHashTable(
            tf.lookup.KeyValueTensorInitializer(keys, tf.range(tf.size(keys, tf.int64))), UNKNOWN
        )
        self.pairs = tf.Variable(pairs, trainable=False)
        self.starts = tf.Variable(starts, trainable=False)

    def identify(self, names: tf.Tensor) -> Required:
        """From `names` [B, ?]. An unknown name is a tag that no item has."""
        cells = tf.where(names != "")
        pairs = cells[:, 0] * (1 << 32) + self.numbers.lookup(tf.gather_nd(names, cells))
        pairs = tf.unique(pairs).y
        return Required(pairs // (1 << 32), pairs % (1 << 32))

    def rarest(self, tags: tf.Tensor) -> tf.Tensor:
        """The pairs of whichever of `tags` has the fewest items."""
        starts, ends = take(self.starts, tags), take(self.starts, tags + 1)
        tag = tf.argmin(ends - starts)
        return tf.convert_to_tensor(self.pairs)[starts[tag] : ends[tag]]

    def items(self, pairs: tf.Tensor) -> tf.Tensor:
        return tf.cast(pairs % self.size, tf.int32)

    def held(self, items: tf.Tensor, required: Required) -> tf.Tensor:
        """For each of `items` int64 [B, n], whether it has all the tags that its row requires."""
        wanted = required.tags[:, None] * self.size + tf.gather(items, required.rows)
        places = tf.searchsorted(self.pairs, flat(wanted))
        lacks = tf.cast(take(self.pairs, tf.reshape(places, tf.shape(wanted))) != wanted, tf.int32)
        return tf.math.unsorted_segment_sum(lacks, required.rows, tf.shape(items)[0]) == 0
