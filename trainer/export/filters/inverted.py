"""Reads the inverted index of attributes inside the graph: which items meet which conditions."""

from pathlib import Path
from typing import NamedTuple

import tensorflow as tf

from trainer.export.filters.attributes import ARRAYS, FILES
from trainer.export.graph import FilledOnLoad, spec
from trainer.ops.ranges import column, flat, ranges, row_ids
from trainer.ops.variables import take
from trainer.ranking.rules import NOBODY


class Conditions(NamedTuple):
    """A request's distinct conditions, and the rows that hold them.

    An item meets condition c when it has a term in any of the condition's ranges, or, where that
    is `negated[c]`, in none. A condition's ranges do not overlap.
    """

    by_row: tf.Tensor  # [B, ?]: the numbers of each row's conditions, then -1 as padding
    columns: tf.Tensor
    negated: tf.Tensor
    bounds: tf.Tensor  # each range's first term and the one after its last, `paired`, ascending

    @classmethod
    def none(cls, batch: tf.Tensor) -> "Conditions":
        """For as many rows as `batch` has."""
        by_row = tf.zeros([tf.shape(batch)[0], 0], tf.int32)
        return cls(by_row, *(tf.zeros([0], part.dtype) for part in CONDITIONS[1:]))


CONDITIONS = Conditions(spec(2), spec(1), spec(1, tf.bool), spec(1, tf.int64))
TERMS = 1 << 32


def paired(condition: tf.Tensor, term: tf.Tensor | int) -> tf.Tensor:
    """One number that sorts by condition, and then by term."""
    return tf.cast(condition, tf.int64) * TERMS + tf.cast(term, tf.int64)


def below(ascending: tf.Tensor, values: tf.Tensor, or_equal: bool = False) -> tf.Tensor:
    """How many of `ascending` lie below each of `values`, in fewer ops than `searchsorted`."""
    search = tf.raw_ops.UpperBound if or_equal else tf.raw_ops.LowerBound
    rows = (tf.reshape(both, [1, -1]) for both in (ascending, values))
    return flat(search(sorted_inputs=next(rows), values=next(rows)))


class InvertedIndex(FilledOnLoad):
    def __init__(self, folder: Path, size: int) -> None:
        super().__init__()
        self.size = size
        self.state.files = [tf.saved_model.Asset(str(folder / name)) for name in FILES]
        self.state.arrays = [
            tf.Variable(tf.zeros([0], t), False, shape=[None]) for t in ARRAYS.values()
        ]
        self.columns, self.numbers, self.keys, self.splits, self.members = self.state.arrays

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
        cells = tf.where(conditions.by_row >= 0)
        rows, numbers = tf.unstack(cells, axis=1)[0], tf.gather_nd(conditions.by_row, cells)
        tested = tf.gather(tf.clip_by_value(items, 0, self.size - 1), rows)
        first_lists = (tf.gather(conditions.columns, numbers) - 1) * self.size + tf.size(self.keys)
        lists = flat(tested + column(first_lists))
        splits, places = ranges(take(self.splits, lists), take(self.splits, lists + 1))
        test = row_ids(splits)
        terms = paired(tf.gather(numbers, test // tf.shape(items)[1]), take(self.members, places))
        # A term is in a range if an odd number of bounds lie at or below it.
        inside = below(conditions.bounds, terms, or_equal=True) % 2
        hits = tf.math.unsorted_segment_sum(inside, test, tf.size(lists))
        has_term = tf.reshape(hits > 0, tf.shape(tested))
        fails = tf.cast(has_term == column(tf.gather(conditions.negated, numbers)), tf.int32)
        failed = tf.math.unsorted_segment_sum(fails, rows, tf.shape(items)[0])
        return tf.where(failed > 0, NOBODY, items)

    def counts(self, conditions: Conditions, numbers: tf.Tensor) -> tf.Tensor:
        """About how many items meet each of these conditions, from 0 to all.

        It is exact where an item has one value.
        """
        owners, starts, ends = self._lists(conditions, numbers)
        listed = tf.math.unsorted_segment_sum(ends - starts, owners, tf.size(numbers))
        listed = tf.minimum(listed, self.size)
        return tf.where(tf.gather(conditions.negated, numbers), self.size - listed, listed)

    def items(self, conditions: Conditions, number: tf.Tensor) -> tf.Tensor:
        """[n]: all the items that meet one of the conditions, in order."""
        _, starts, ends = self._lists(conditions, number)
        items = take(self.members, ranges(starts, ends)[1])
        listed = tf.scatter_nd(column(items), tf.ones_like(items, tf.bool), [self.size])
        return tf.cast(flat(tf.where(listed != tf.gather(conditions.negated, number))), tf.int32)

    def _lists(self, conditions: Conditions, numbers: tf.Tensor) -> list[tf.Tensor]:
        """Each range of these conditions: whose it is, and where its items start and end."""
        first, after = (below(conditions.bounds, paired(n, 0)) for n in (numbers, numbers + 1))
        splits, places = ranges(first, after)
        terms = tf.reshape(tf.gather(conditions.bounds, places) % TERMS, [-1, 2])
        return [row_ids(splits // 2), *tf.unstack(take(self.splits, terms), axis=1)]
