"""Reads the inverted index of attributes inside the graph: which items meet which conditions."""

from pathlib import Path
from typing import NamedTuple

import tensorflow as tf

from trainer.export.filters.attributes import ARRAYS, FILES
from trainer.export.graph import CPU, NOBODY, spec
from trainer.model.variables import take
from trainer.ops.ranges import column, flat, ranges, row_ids


class Conditions(NamedTuple):
    """Condition c belongs to row `rows[c]` of a request. An item meets it when it has a term in
    any of the condition's ranges, or, where that is `negated[c]`, in none."""

    rows: tf.Tensor
    columns: tf.Tensor
    negated: tf.Tensor
    owners: tf.Tensor  # [R]: the condition of each range
    ranges: tf.Tensor  # [2, R]: its first term, and the term after its last


CONDITIONS = Conditions(
    spec(1), spec(1), spec(1, tf.bool), spec(1), tf.TensorSpec([2, None], tf.int32)
)


def below(ascending: tf.Tensor, values: tf.Tensor, or_equal: bool = False) -> tf.Tensor:
    """How many of `ascending` lie below each of `values`, in fewer ops than `searchsorted`."""
    search = tf.raw_ops.UpperBound if or_equal else tf.raw_ops.LowerBound
    rows = (tf.reshape(both, [1, -1]) for both in (ascending, values))
    return flat(search(sorted_inputs=next(rows), values=next(rows)))


class InvertedIndex(tf.saved_model.experimental.TrackableResource):
    """Its variables are saved empty and filled from asset files when the model is loaded, so that
    a change of stock or price replaces those files alone."""

    def __init__(self, folder: Path, size: int) -> None:
        super().__init__(device=CPU)
        self.size = size
        self.state = tf.Module()
        self.state.files = [tf.saved_model.Asset(str(folder / name)) for name in FILES]
        self.state.arrays = [
            tf.Variable(tf.zeros([0], t), False, shape=[None]) for t in ARRAYS.values()
        ]
        self.columns, self.numbers, self.keys, self.splits, self.members = self.state.arrays
        self._track_trackable(self.state, "state")

    def _create_resource(self) -> tf.Tensor:
        return tf.constant(0)  # Only `_initialize` is wanted of a resource.

    def _initialize(self) -> None:
        arrays = tf.raw_ops.RestoreV2(
            prefix=tf.strings.regex_replace(self.state.files[0].asset_path, r"\.index$", ""),
            tensor_names=list(ARRAYS),
            shape_and_slices=[""] * len(ARRAYS),
            dtypes=list(ARRAYS.values()),
        )
        for variable, array in zip(self.state.arrays, arrays, strict=True):
            variable.assign(array, read_value=False)

    def meeting(self, items: tf.Tensor, conditions: Conditions) -> tf.Tensor:
        """`items` [B, n], with NOBODY in place of those that fail a condition of their row."""
        tested = tf.gather(tf.clip_by_value(items, 0, self.size - 1), conditions.rows)
        lists = flat(tested + column((conditions.columns - 1) * self.size + tf.size(self.keys)))
        splits, places = ranges(take(self.splits, lists), take(self.splits, lists + 1))
        test = row_ids(splits)
        # With its condition in the high bits, a term is in a range if more start than end below it.
        terms = _paired(test // tf.shape(items)[1], take(self.members, places))
        starts, ends = tf.unstack(
            -tf.math.top_k(
                -_paired(conditions.owners, conditions.ranges), tf.size(conditions.owners)
            ).values
        )
        inside = below(starts, terms, or_equal=True) - below(ends, terms, or_equal=True)
        hits = tf.reshape(
            tf.math.unsorted_segment_sum(inside, test, tf.size(lists)), tf.shape(tested)
        )
        fails = tf.cast(tf.equal(hits > 0, column(conditions.negated)), tf.int32)
        failed = tf.math.unsorted_segment_sum(fails, conditions.rows, tf.shape(items)[0])
        return tf.where(failed > 0, NOBODY, items)

    def counts(self, conditions: Conditions) -> tf.Tensor:
        """About how many items meet each condition. It is exact where an item has one value."""
        starts, ends = tf.unstack(take(self.splits, conditions.ranges))
        listed = tf.math.unsorted_segment_sum(
            ends - starts, conditions.owners, tf.size(conditions.rows)
        )
        return tf.where(conditions.negated, self.size - listed, listed)

    def items(self, conditions: Conditions, number: tf.Tensor) -> tf.Tensor:
        """[n]: all the items that meet one of the conditions, in order."""
        starts, ends = tf.unstack(take(self.splits, conditions.ranges))
        _, places = ranges(starts, tf.where(conditions.owners == number, ends, starts))
        items = column(take(self.members, places))
        listed = tf.scatter_nd(items, tf.ones_like(places, tf.bool), [self.size])
        return tf.cast(flat(tf.where(listed != tf.gather(conditions.negated, number))), tf.int32)


def _paired(high: tf.Tensor, low: tf.Tensor) -> tf.Tensor:
    return tf.cast(high, tf.int64) * (1 << 32) + tf.cast(low, tf.int64)
