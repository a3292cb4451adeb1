"""Which items have which tags, such as `genres=Comedy`."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import tensorflow as tf

from trainer.export.exact import take

UNKNOWN = 0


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

    def identify(self, names: tf.Tensor) -> tf.Tensor:
        """One row's distinct tags. An unknown name is a tag that no item has."""
        return tf.unique(self.numbers.lookup(tf.gather_nd(names, tf.where(names != "")))).y

    def rarest(self, tags: tf.Tensor) -> tf.Tensor:
        """The pairs of whichever of `tags` has the fewest items."""
        starts, ends = take(self.starts, tags), take(self.starts, tags + 1)
        tag = tf.argmin(ends - starts)
        return tf.convert_to_tensor(self.pairs)[starts[tag] : ends[tag]]

    def items(self, pairs: tf.Tensor) -> tf.Tensor:
        return tf.cast(pairs % self.size, tf.int32)

    def held(self, items: tf.Tensor, tags: tf.Tensor) -> tf.Tensor:
        """For each of `items`, whether it has all of `tags`."""
        wanted = tags[:, None] * self.size + tf.cast(items, tf.int64)
        places = tf.searchsorted(self.pairs, tf.reshape(wanted, [-1]))
        return tf.reduce_all(take(self.pairs, tf.reshape(places, tf.shape(wanted))) == wanted, 0)
