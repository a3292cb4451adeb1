"""Fills a row with the best k items that qualify, however many are excluded or filtered out.

The index is searched once for the whole batch. A row that is left short climbs the ladder of longer
searches, and past its top is searched exactly. Either way it depends on no other row.
"""

from collections.abc import Sequence
from functools import partial
from typing import NamedTuple

import tensorflow as tf

from configs.sections.serving import MAX_K
from trainer.export.filters.inverted import CONDITIONS, Conditions, InvertedIndex
from trainer.export.filters.parsing import parse
from trainer.export.graph import FOUND, NO_SCORE, NOBODY, Found, dot, map_rows, padded, spec, step
from trainer.export.index.exact import ExactIndex, Index, Vectors, stranger
from trainer.export.index.tuning import Rung
from trainer.ops.ranges import column, flat
from trainer.rescoring.joins import is_first

SELECTIVE = 32
"""A filter that one item in this many meets goes straight to exact search over those items."""
TESTS_AT_ONCE = 1 << 20
"""Of an item against a condition. Each takes about 50 bytes for every value of the item."""
MAX_TESTS = 1 << 30
"""In all of a request's exact searches, which is about a minute of one core."""
_TOO_MANY_TESTS = (
    "`require` must be tested on too many items for so many rows. Send fewer rows at a time, or "
    "fewer conditions."
)


class Wanted(NamedTuple):
    """What the rows of a request ask for."""

    queries: tf.Tensor  # [B, D]
    excluded: tf.Tensor  # [B, ?] items
    conditions: Conditions


class Retriever(tf.Module):
    def __init__(
        self, index: Index, vectors: Vectors, attributes: InvertedIndex, withheld: str, climbs: bool
    ) -> None:
        """`withheld` is a file of items never to return, one a line, which include NOBODY.
        `climbs` says whether any ladder has a second rung."""
        super().__init__()
        self.index, self.vectors, self.attributes, self.climbs = index, vectors, attributes, climbs
        lines = tf.lookup.TextFileInitializer(
            withheld, tf.int64, 0, tf.int64, tf.lookup.TextFileIndex.LINE_NUMBER
        )
        self.withheld = tf.lookup.StaticHashTable(lines, default_value=-1)
        if not isinstance(index, ExactIndex):
            popular = vectors.top(stranger(vectors.dimensions)[None], 3 * MAX_K)
            self.popular = [tf.Variable(part[0], trainable=False) for part in popular]

        queries, strings = tf.TensorSpec([None, vectors.dimensions]), spec(2, tf.string)
        rungs = tf.TensorSpec([None, 3], tf.int32)
        self.first_k = step(self._first_k, [FOUND, spec(1), spec(2)])
        self._parsed = step(partial(parse, index=attributes), [strings])
        self._meeting = step(attributes.meeting, [spec(2), CONDITIONS])
        wanted = Wanted(queries, spec(2), CONDITIONS)
        self._filled = step(self._fill, [FOUND, spec(2, tf.int64), spec(1), wanted, rungs])

    def wanted(
        self, queries: tf.Tensor, excluded: tf.Tensor, require: tf.Tensor | None = None
    ) -> Wanted:
        def none() -> Conditions:
            by_row = tf.zeros([tf.shape(queries)[0], 0], tf.int32)
            return Conditions(by_row, *(tf.zeros([0], part.dtype) for part in CONDITIONS[1:]))

        if require is None:
            return Wanted(queries, excluded, none())
        conditions = tf.cond(tf.reduce_any(require != ""), lambda: self._parsed(require), none)
        return Wanted(queries, excluded, conditions)

    def search(
        self, queries: tf.Tensor, rung: Sequence[int | tf.Tensor], fixed: bool = False
    ) -> Found:
        """What the index finds, qualified or not. A `fixed` rung gets a faster graph of its own."""
        if isinstance(self.index, ExactIndex):
            return self.index.search_at(queries, *rung)
        found = (self.index.search if fixed else self.index.search_at)(queries, *rung)
        # What is popular lies in all the leaves, and is the same for every query without a taste.
        is_stranger = tf.reduce_all(queries == stranger(self.vectors.dimensions), 1, keepdims=True)
        pairs = zip(self.popular, found, strict=True)
        return Found(*(tf.where(is_stranger, popular[: rung[0]], own) for popular, own in pairs))

    def meeting(self, items: tf.Tensor, conditions: Conditions) -> tf.Tensor:
        """`items` [B, n], with NOBODY in place of those that fail a condition of their row."""
        by_row = conditions.by_row

        def tested(start: tf.Tensor, items: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
            stop = start + 1 + TESTS_AT_ONCE // (1 + tf.size(items))
            return stop, self._meeting(items, conditions._replace(by_row=by_row[:, start:stop]))

        width, shapes = tf.shape(by_row)[1], (tf.TensorShape([]), tf.TensorShape([None, None]))
        return tf.while_loop(lambda start, _: start < width, tested, (0, items), shapes)[1]

    def top(self, first: Found, k: tf.Tensor, wanted: Wanted, ladder: Sequence[Rung]) -> Found:
        """[B, max k], from what the ladder's `first` rung found that meets the conditions."""
        found, short = self.first_k(first, k, wanted.excluded)
        if isinstance(self.index, ExactIndex) and ladder[0].count == self.vectors.size:
            return found
        rungs = tf.constant(ladder[1:], tf.int32, [len(ladder) - 1, 3])
        filled = partial(self._filled, found, short, k, wanted, rungs)
        return tf.cond(tf.size(short) > 0, filled, lambda: found)

    def allowed(self, items: tf.Tensor, excluded: tf.Tensor) -> tf.Tensor:
        """[B, n]: true at the first place of each item that is on offer and not excluded."""
        is_new = is_first(tf.concat([excluded, items], 1))
        is_new = tf.slice(is_new, [0, tf.shape(excluded)[1]], [-1, -1])
        is_withheld = self.withheld.lookup(tf.cast(items, tf.int64)) >= 0
        return is_new & ~is_withheld & (items < self.vectors.size)

    def _first_k(self, found: Found, k: tf.Tensor, excluded: tf.Tensor) -> tuple[Found, tf.Tensor]:
        """Each row's first k items that are allowed, and [n, 1]: the rows that have fewer."""
        allowed, count = (
            tf.cast(self.allowed(found.items, excluded), tf.int32),
            tf.shape(found.items)[1],
        )
        turns = tf.range(tf.reduce_max(k))
        turns = tf.where(turns < column(k), turns, count)  # No row has a turn that high.
        nth = tf.raw_ops.UpperBound(sorted_inputs=tf.cumsum(allowed, 1), values=turns)
        items, scores = (
            tf.gather(tf.pad(part, [[0, 0], [0, 1]], constant_values=padding), nth, batch_dims=1)
            for part, padding in zip(found, (NOBODY, NO_SCORE), strict=True)
        )
        return Found(items, scores), tf.where(tf.reduce_sum(allowed, 1) < k)

    def _fill(
        self, found: Found, short: tf.Tensor, k: tf.Tensor, wanted: Wanted, rungs: tf.Tensor
    ) -> Found:
        width, most_tests = tf.shape(found.items)[1], MAX_TESTS // tf.size(short)
        further = step(self._further)
        again = map_rows(lambda row: further(row, k, wanted, rungs, width, most_tests), [short])
        pairs = zip(found, again, strict=True)
        return Found(*(tf.tensor_scatter_nd_update(old, short, new) for old, new in pairs))

    def _further(
        self,
        row: tf.Tensor,
        k: tf.Tensor,
        wanted: Wanted,
        rungs: tf.Tensor,
        width: tf.Tensor,
        most_tests: tf.Tensor,
    ) -> Found:
        """[width], for the one row `row` [1] of the batch."""
        k, query, excluded = (tf.gather(part, row) for part in (k, wanted.queries, wanted.excluded))
        numbers = flat(wanted.conditions.of(row).by_row)
        numbers = tf.gather_nd(numbers, tf.where(numbers >= 0))
        conditions = wanted.conditions._replace(by_row=tf.expand_dims(numbers, 0))
        counts, size = self.attributes.counts(conditions, numbers), self.vectors.size

        def passing() -> tf.Tensor:
            """The items that meet the rarest condition, and then all the others."""
            rarest = tf.gather(numbers, tf.argmin(counts))
            items = self.attributes.items(conditions, rarest)
            others = tf.gather_nd(numbers, tf.where(numbers != rarest))
            fits = tf.size(items) <= most_tests // tf.maximum(tf.size(others), 1)
            fits |= tf.size(others) == 0
            with tf.control_dependencies(
                [tf.raw_ops.Assert(condition=fits, data=[_TOO_MANY_TESTS])]
            ):
                items, others = tf.expand_dims(items, 0), tf.expand_dims(others, 0)
            # A step of its own, as TensorFlow fails on a loop of calls directly inside a branch.
            met = flat(step(self.meeting)(items, conditions._replace(by_row=others)))
            return tf.gather_nd(met, tf.where(met != NOBODY))

        def exact() -> Found:
            items = tf.cond(tf.size(numbers) > 0, passing, lambda: tf.range(size))
            scores = tf.cond(
                tf.size(items) < size // 4,
                lambda: dot(query, self.vectors.of(items)),
                lambda: tf.gather(dot(query, self.vectors.catalogue()), items),
            )
            enough = width + tf.size(excluded) + tf.cast(self.withheld.size(), tf.int32)
            top = tf.math.top_k(tf.expand_dims(scores, 0), tf.minimum(enough, tf.size(items)))
            return self.first_k(Found(tf.gather(items, top.indices), top.values), k, excluded)[0]

        if self.climbs:
            share = tf.minimum(tf.reduce_min(counts), size) / size
            hopeful = tf.cast(rungs[:, 0], tf.float64) * share >= tf.cast(k, tf.float64)
            rungs = tf.gather_nd(rungs, tf.where(hopeful & (share * SELECTIVE > 1)))
            climbed, is_short = self._climb(k, Wanted(query, excluded, conditions), rungs)
        found = tf.cond(is_short, exact, lambda: climbed) if self.climbs else exact()
        return padded(Found(*map(flat, found)), width)

    def _climb(self, k: tf.Tensor, wanted: Wanted, rungs: tf.Tensor) -> tuple[Found, tf.Tensor]:
        """Searches at each rung in turn until the row is full. Says whether it is still short."""

        def climb(turn: tf.Tensor, *_: object) -> tuple[tf.Tensor, Found, tf.Tensor]:
            items, scores = self.search(wanted.queries, tf.unstack(tf.gather(rungs, turn)))
            met = Found(self._meeting(items, wanted.conditions), scores)
            found, short = self.first_k(met, k, wanted.excluded)
            return turn + 1, found, tf.size(short) > 0

        scalar, matrix = tf.TensorShape([]), tf.TensorShape([None, None])
        _, found, is_short = tf.while_loop(
            lambda turn, _, is_short: is_short & (turn < tf.shape(rungs)[0]),
            climb,
            (0, Found(tf.zeros([1, 0], tf.int32), tf.zeros([1, 0])), True),
            shape_invariants=(scalar, Found(matrix, matrix), scalar),
        )
        return found, is_short
