"""Fills a row with the best k items that qualify, however many are excluded or filtered out.

The index is searched once for the whole batch. A row that is left short climbs the ladder of longer
searches, and past its top is searched exactly. Either way it depends on no other row.
"""

from collections.abc import Callable, Sequence
from functools import partial
from typing import NamedTuple

import tensorflow as tf

from configs.sections.serving import MAX_K
from trainer.export.filters.inverted import CONDITIONS, Conditions, InvertedIndex
from trainer.export.filters.parsing import parse
from trainer.export.graph import dot, map_rows, padded, provided, spec, step
from trainer.export.index.exact import ExactIndex, SearchIndex, Vectors, stranger
from trainer.export.index.tuning import EXACTLY, SearchParameters
from trainer.ops.ranges import flat
from trainer.ranking.rules import CONSTRAINTS, NOBODY, Constraints, Found, first_k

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
    constraints: Constraints
    conditions: Conditions

    def take(self, rows: tf.Tensor) -> "Wanted":
        conditions = self.conditions._replace(by_row=tf.gather(self.conditions.by_row, rows))
        return Wanted(tf.gather(self.queries, rows), self.constraints.take(rows), conditions)


class Retriever(tf.Module):
    def __init__(
        self,
        index: SearchIndex,
        vectors: Vectors,
        attributes: InvertedIndex,
        withheld: str,
        climbs: bool,
    ) -> None:
        """`withheld` is a file of items never to return, one a line, which include NOBODY.
        `climbs` says whether any ladder has a second search."""
        super().__init__()
        self.index, self.vectors, self.attributes, self.climbs = index, vectors, attributes, climbs
        lines = tf.lookup.TextFileInitializer(
            withheld, tf.int64, 0, tf.int64, tf.lookup.TextFileIndex.LINE_NUMBER
        )
        self.withheld = tf.lookup.StaticHashTable(lines, default_value=-1)
        if not isinstance(index, ExactIndex):
            popular = vectors.top(stranger(vectors.dimensions)[None], 3 * MAX_K)
            self.popular = [tf.Variable(part[0], trainable=False) for part in popular]

        found, deeper = Found(spec(2), spec(2, tf.float32)), tf.TensorSpec([None, 3], tf.int32)
        wanted = Wanted(tf.TensorSpec([None, vectors.dimensions]), CONSTRAINTS, CONDITIONS)
        self.first_k = step(self._first_k, [found, CONSTRAINTS])
        self._parsed = step(partial(parse, index=attributes), [spec(2, tf.string)])
        self._meeting = step(attributes.meeting, [spec(2), CONDITIONS])
        self._meeting_in_turns = step(self._in_turns, [spec(2), CONDITIONS, spec(0)])
        self._filled = step(self._fill, [found, spec(2, tf.int64), wanted, deeper])

    def filtered(
        self, items: tf.Tensor, count: int, require: tf.Tensor
    ) -> tuple[tf.Tensor, Conditions]:
        """What `meeting` leaves of `items` [B, count], and the conditions that `require` holds."""

        def tested(meeting: Callable[..., tf.Tensor]) -> tuple[tf.Tensor, Conditions]:
            conditions = self._parsed(require)
            return meeting(items, conditions), conditions

        # One branch both parses and tests, as each costs a request some twenty ops.
        given, at_once = tf.reduce_sum(tf.cast(require != "", tf.int32)), 1 + TESTS_AT_ONCE // count
        return tf.switch_case(
            (given + (at_once - 1)) // at_once,
            [lambda: (items, Conditions.none(items)), partial(tested, self._meeting)],
            partial(tested, self.meeting),
        )

    def search(self, queries: tf.Tensor, how: SearchParameters, fixed: bool = False) -> Found:
        """What the index finds, qualified or not. A `fixed` search gets its own, faster graph."""
        if isinstance(self.index, ExactIndex):
            return self.index.search_at(queries, *how)
        if not tf.is_tensor(how.depth) and how.depth == EXACTLY:
            return ExactIndex(self.vectors).search(queries, how.count)
        found = (self.index.search if fixed else self.index.search_at)(queries, *how)
        # What is popular lies in all the leaves, and is the same for every query without a taste.
        is_stranger = tf.reduce_all(queries == stranger(self.vectors.dimensions), 1, keepdims=True)
        pairs = zip(self.popular, found, strict=True)
        return Found(*(tf.where(is_stranger, popular[: how.count], own) for popular, own in pairs))

    def meeting(self, items: tf.Tensor, conditions: Conditions) -> tf.Tensor:
        """`items` [B, n], with NOBODY in place of those that fail a condition of their row."""
        width, at_once = tf.shape(conditions.by_row)[1], 1 + TESTS_AT_ONCE // (1 + tf.size(items))
        # Even a loop that never turns takes a request longer than this branch.
        return tf.switch_case(
            (width + at_once - 1) // at_once,
            [lambda: items, lambda: self._meeting(items, conditions)],
            lambda: self._meeting_in_turns(items, conditions, at_once),
        )

    def top(self, first: Found, wanted: Wanted, ladder: Sequence[SearchParameters]) -> Found:
        """[B, max k], from what the ladder's `first` search found that meets the conditions."""
        found, short = self.first_k(first, wanted.constraints)
        if isinstance(self.index, ExactIndex) and ladder[0].count == self.vectors.size:
            return found
        deeper = tf.constant(ladder[1:], tf.int32, [len(ladder) - 1, 3])
        filled = partial(self._filled, found, short, wanted, deeper)
        return tf.cond(tf.size(short) > 0, filled, lambda: found)

    def on_offer(self, items: tf.Tensor) -> tf.Tensor:
        """With NOBODY in place of those that are withheld or have left the catalogue."""
        is_withheld = self.withheld.lookup(tf.cast(items, tf.int64)) >= 0
        return tf.where(is_withheld | (items >= self.vectors.size), NOBODY, items)

    def _in_turns(self, items: tf.Tensor, conditions: Conditions, at_once: tf.Tensor) -> tf.Tensor:
        """A step of its own, as TensorFlow fails on a loop of calls directly inside a branch."""
        by_row = conditions.by_row

        def tested(start: tf.Tensor, items: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
            some = conditions._replace(by_row=by_row[:, start : start + at_once])
            return start + at_once, self._meeting(items, some)

        return tf.while_loop(lambda start, _: start < tf.shape(by_row)[1], tested, (0, items))[1]

    def _first_k(self, found: Found, constraints: Constraints) -> tuple[Found, tf.Tensor]:
        return first_k(Found(self.on_offer(found.items), found.scores), constraints)

    def _fill(self, found: Found, short: tf.Tensor, wanted: Wanted, deeper: tf.Tensor) -> Found:
        width, most_tests = tf.shape(found.items)[1], MAX_TESTS // tf.size(short)
        further = step(self._further)
        again = map_rows(lambda row: further(wanted.take(row), deeper, width, most_tests), [short])
        pairs = zip(found, again, strict=True)
        return Found(*(tf.tensor_scatter_nd_update(old, short, new) for old, new in pairs))

    def _further(
        self, wanted: Wanted, deeper: tf.Tensor, width: tf.Tensor, most_tests: tf.Tensor
    ) -> Found:
        """[width], for a batch of one row."""
        query, constraints, conditions = wanted
        numbers = tf.gather_nd(conditions.by_row, tf.where(conditions.by_row >= 0))
        counts, size = self.attributes.counts(conditions, numbers), self.vectors.size

        def passing() -> tf.Tensor:
            """The items that meet the rarest condition, and then all the others."""
            rarest = tf.gather(numbers, tf.argmin(counts))
            items = self.attributes.items(conditions, rarest)
            others = tf.gather_nd(numbers, tf.where(numbers != rarest))
            fits = tf.size(items) <= most_tests // tf.maximum(tf.size(others), 1)
            fits |= tf.size(others) == 0
            items = tf.expand_dims(provided(fits, _TOO_MANY_TESTS, items), 0)
            met = flat(self.meeting(items, conditions._replace(by_row=others[None])))
            return tf.gather_nd(met, tf.where(met != NOBODY))

        def exact() -> Found:
            items = tf.cond(tf.size(numbers) > 0, passing, lambda: tf.range(size))
            scores = tf.cond(
                tf.size(items) < size // 4,
                lambda: dot(query, self.vectors.of(items)),
                lambda: tf.gather(dot(query, self.vectors.catalogue()), items),
            )
            enough = width + tf.size(constraints.excluded) + tf.cast(self.withheld.size(), tf.int32)
            top = tf.math.top_k(tf.expand_dims(scores, 0), tf.minimum(enough, tf.size(items)))
            return self.first_k(Found(tf.gather(items, top.indices), top.values), constraints)[0]

        if self.climbs:
            share = tf.minimum(tf.reduce_min(counts), size) / size
            likely = tf.cast(deeper[:, 0], tf.float64) * share
            hopeful = (likely >= tf.cast(constraints.k, tf.float64)) & (share * SELECTIVE > 1)
            climbed, is_short = self._climb(wanted, tf.gather_nd(deeper, tf.where(hopeful)))
        found = tf.cond(is_short, exact, lambda: climbed) if self.climbs else exact()
        return padded(Found(*map(flat, found)), width)

    def _climb(self, wanted: Wanted, ladder: tf.Tensor) -> tuple[Found, tf.Tensor]:
        """Makes each search in turn until the row is full. Says whether it is still short."""

        def climb(turn: tf.Tensor, *_: object) -> tuple[tf.Tensor, Found, tf.Tensor]:
            how = SearchParameters(*tf.unstack(tf.gather(ladder, turn)))
            items, scores = self.search(wanted.queries, how)
            met = Found(self._meeting(items, wanted.conditions), scores)
            found, short = self.first_k(met, wanted.constraints)
            return turn + 1, found, tf.size(short) > 0

        scalar, matrix = tf.TensorShape([]), tf.TensorShape([None, None])
        _, found, is_short = tf.while_loop(
            lambda turn, _, is_short: is_short & (turn < tf.shape(ladder)[0]),
            climb,
            (0, Found(tf.zeros([1, 0], tf.int32), tf.zeros([1, 0])), True),
            shape_invariants=(scalar, Found(matrix, matrix), scalar),
        )
        return found, is_short
