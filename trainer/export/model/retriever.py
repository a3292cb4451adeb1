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


class Wanted(NamedTuple):
    """What the rows of a request ask for."""

    queries: tf.Tensor  # [B, D]
    excluded: tf.Tensor  # [B, ?] items
    require: tf.Tensor  # [B, ?] strings
    conditions: Conditions  # the same, parsed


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
        self._filled = step(
            self._fill, [FOUND, spec(2, tf.int64), spec(1), queries, spec(2), strings, rungs]
        )

    def wanted(
        self, queries: tf.Tensor, excluded: tf.Tensor, require: tf.Tensor | None = None
    ) -> Wanted:
        def none() -> Conditions:
            return Conditions(*(tf.zeros([n or 0 for n in s.shape], s.dtype) for s in CONDITIONS))

        if require is None:
            return Wanted(queries, excluded, tf.fill([tf.shape(queries)[0], 0], ""), none())
        conditions = tf.cond(tf.reduce_any(require != ""), lambda: self._parsed(require), none)
        return Wanted(queries, excluded, require, conditions)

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

    def meeting(self, conditions: Conditions, *lists: tf.Tensor) -> list[tf.Tensor]:
        """The `lists` [B, ?], with NOBODY in place of items that fail a condition of their row."""

        def met() -> list[tf.Tensor]:
            return [self._meeting(items, conditions) for items in lists]

        return tf.nest.flatten(tf.cond(tf.size(conditions.rows) > 0, met, lambda: list(lists)))

    def top(self, first: Found, k: tf.Tensor, wanted: Wanted, ladder: Sequence[Rung]) -> Found:
        """[B, max k], from what the ladder's `first` rung found that meets the conditions."""
        found, short = self.first_k(first, k, wanted.excluded)
        if isinstance(self.index, ExactIndex) and ladder[0].count == self.vectors.size:
            return found
        rungs = tf.constant(ladder[1:], tf.int32, [len(ladder) - 1, 3])
        rest = (k, wanted.queries, wanted.excluded, wanted.require, rungs)
        return tf.cond(tf.size(short) > 0, lambda: self._filled(found, short, *rest), lambda: found)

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

    def _fill(self, found: Found, short: tf.Tensor, *request: tf.Tensor) -> Found:
        *batch, rungs = request
        width = tf.shape(found.items)[1]
        rows = [tf.gather(part, short) for part in batch]  # Each is a batch of one.
        further = step(self._further)
        again = map_rows(lambda *row: further(*row, rungs, width), rows)
        pairs = zip(found, again, strict=True)
        return Found(*(tf.tensor_scatter_nd_update(old, short, new) for old, new in pairs))

    def _further(self, k: tf.Tensor, *request: tf.Tensor) -> Found:
        """[width], for a batch of one row."""
        query, excluded, require, rungs, width = request
        wanted, size = self.wanted(query, excluded, require), self.vectors.size
        counts = tf.concat([self.attributes.counts(wanted.conditions), [size + 1]], 0)
        rarest, share = tf.argmin(counts, output_type=tf.int32), tf.reduce_min(counts) / size

        def exact() -> Found:
            def passing() -> tf.Tensor:
                items = self.attributes.items(wanted.conditions, rarest)

                def meeting_the_others() -> tf.Tensor:
                    met = flat(self._meeting(tf.expand_dims(items, 0), wanted.conditions))
                    return tf.gather_nd(met, tf.where(met != NOBODY))

                return tf.cond(conditions > 1, meeting_the_others, lambda: items)

            conditions = tf.size(wanted.conditions.rows)
            items = tf.cond(conditions > 0, passing, lambda: tf.range(size))
            scores = tf.cond(
                tf.size(items) < size // 4,
                lambda: dot(query, self.vectors.of(items)),
                lambda: tf.gather(dot(query, self.vectors.catalogue()), items),
            )
            enough = width + tf.size(excluded) + tf.cast(self.withheld.size(), tf.int32)
            top = tf.math.top_k(tf.expand_dims(scores, 0), tf.minimum(enough, tf.size(items)))
            return self.first_k(Found(tf.gather(items, top.indices), top.values), k, excluded)[0]

        if self.climbs:
            hopeful = tf.cast(rungs[:, 0], tf.float64) * share >= tf.cast(k, tf.float64)
            rungs = tf.gather_nd(rungs, tf.where(hopeful & (share * SELECTIVE > 1)))
            climbed, is_short = self._climb(k, wanted, rungs)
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
