"""Fills a row with the best k items that qualify, however many are excluded or filtered out.

The index is searched once for the whole batch. A row that is left short climbs the ladder of longer
searches, and past its top is searched exactly. Either way it depends on no other row.
"""

from collections.abc import Sequence
from functools import partial

import tensorflow as tf

from configs.serving import MAX_K
from trainer.export.index.exact import ExactIndex, Index, Number, Vectors
from trainer.export.index.tuning import Rung
from trainer.export.rows import (
    NO_SCORE,
    NOBODY,
    Found,
    best,
    called,
    dot,
    flat,
    in_order,
    map_rows,
    padded,
)
from trainer.export.tags import Required, Tags

SELECTIVE = 32
"""A filter that one item in this many meets goes straight to exact search over those items."""


def stranger(dimensions: int) -> tf.Tensor:
    """The query of someone about whom nothing is known. It meets an item's trend alone."""
    return tf.one_hot(dimensions - 1, dimensions)


class Retriever(tf.Module):
    def __init__(self, index: Index, vectors: Vectors, tags: Tags, withheld: str) -> None:
        """`withheld` is a file of items never to return, one a line, which include NOBODY."""
        super().__init__()
        self.index, self.vectors, self.tags = index, vectors, tags
        lines = tf.lookup.TextFileInitializer(
            withheld, tf.int64, 0, tf.int64, tf.lookup.TextFileIndex.LINE_NUMBER
        )
        self.withheld = tf.lookup.StaticHashTable(lines, default_value=-1)
        self.stranger = stranger(vectors.dimensions)
        popular = vectors.top(self.stranger.numpy()[None], 3 * MAX_K)
        self.popular = [tf.Variable(part[0], trainable=False) for part in popular]
        number, numbers = tf.TensorSpec([], tf.int32), tf.TensorSpec([None], tf.int32)
        query, names = tf.TensorSpec([vectors.dimensions]), tf.TensorSpec([None], tf.string)
        rungs = tf.TensorSpec([None, 3], tf.int32)
        self._shared_further = called(self._further, [query, number, numbers, names, rungs])

    def top(
        self,
        ladder: Sequence[Rung],
        queries: tf.Tensor,
        k: Number,
        excluded: tf.Tensor,
        required: tf.Tensor | None = None,
    ) -> Found:
        """[B, max k], for `queries` [B, D], `excluded` items [B, ?] and `required` tags [B, ?]."""
        k = tf.broadcast_to(k, tf.shape(queries)[:1])
        filters = [] if required is None else [required]
        first = self._search(queries, *ladder[0])
        found, short = in_order(self._first_k, first, k, excluded, *filters)

        def filled() -> Found:
            rows = [tf.gather_nd(part, short) for part in (queries, k, excluded, *filters)]
            again = map_rows(partial(self._filled, ladder, tf.shape(found.items)[1]), rows)
            pairs = zip(found, again, strict=True)
            return Found(*(tf.tensor_scatter_nd_update(old, short, new) for old, new in pairs))

        return tf.cond(tf.size(short) > 0, filled, lambda: found)

    def qualifying(
        self, found: Found, excluded: tf.Tensor, required: Required | None = None
    ) -> Found:
        """One row, in the same order, without what may not be returned."""
        places = self._places(found.items[None], excluded[None], required)
        return Found(tf.gather(found.items, places), tf.gather(found.scores, places))

    def _places(
        self, items: tf.Tensor, excluded: tf.Tensor, required: Required | None
    ) -> tf.Tensor:
        """Where those of `items` [B, n] stand that may be returned, counted row after row."""
        items, excluded = tf.cast(items, tf.int64), tf.cast(excluded, tf.int64)
        rows = tf.range(tf.shape(items, tf.int64)[0])[:, None] * (1 << 32)
        places = tf.raw_ops.ListDiff(x=flat(rows + items), y=flat(rows + excluded)).idx
        allowed = self.withheld.lookup(items) < 0
        if required is not None:
            allowed &= self.tags.held(items, required)
        return tf.gather_nd(places, tf.where(tf.gather(flat(allowed), places)))

    def _search(self, queries: tf.Tensor, count: Number, depth: Number, kept: Number) -> Found:
        found = self.index.search(queries, count, depth, kept)
        if isinstance(self.index, ExactIndex):
            return found
        # What is popular lies in all the leaves, and is the same for every query without a taste.
        is_stranger = tf.reduce_all(queries == self.stranger, 1, keepdims=True)
        pairs = zip(self.popular, found, strict=True)
        return Found(*(tf.where(is_stranger, popular[:count], own) for popular, own in pairs))

    def _first_k(
        self, found: Found, k: tf.Tensor, excluded: tf.Tensor, *names: tf.Tensor
    ) -> tuple[Found, tf.Tensor]:
        """Each row's first k that qualify, and [n, 1]: the rows that have fewer."""
        places = self._places(found.items, excluded, self.tags.identify(*names) if names else None)
        count = tf.shape(found.items)[1]
        sizes = tf.math.unsorted_segment_sum(tf.ones_like(places), places // count, tf.size(k))
        columns = tf.range(tf.reduce_max(k))
        is_found = columns < tf.minimum(sizes, k)[:, None]
        nth = tf.where(is_found, tf.cumsum(sizes, exclusive=True)[:, None] + columns + 1, 0)
        places = tf.gather(tf.pad(places, [[1, 0]]), nth)
        items = tf.where(is_found, tf.gather(flat(found.items), places), NOBODY)
        scores = tf.where(is_found, tf.gather(flat(found.scores), places), NO_SCORE)
        return Found(items, scores), tf.where(sizes < k)

    def _filled(self, ladder: Sequence[Rung], width: Number, *row: tf.Tensor) -> Found:
        query, k, excluded, *required = row
        names = required[0] if required else tf.constant([], tf.string)
        rungs = tf.reshape(tf.constant(ladder[1:], tf.int32), [-1, 3])
        return padded(self._shared_further(query, k, excluded, names, rungs), width)

    def _further(
        self,
        query: tf.Tensor,
        k: tf.Tensor,
        excluded: tf.Tensor,
        names: tf.Tensor,
        rungs: tf.Tensor,
    ) -> Found:
        required = self.tags.identify(names[None])
        tags = required.tags
        filtered = tf.size(tags) > 0
        pairs = tf.cond(filtered, lambda: self.tags.rarest(tags), lambda: tags)
        share = tf.where(filtered, tf.size(pairs) / self.vectors.size, 1)
        hopeful = tf.cast(rungs[:, 0], tf.float64) * share >= tf.cast(k, tf.float64)
        rungs = tf.gather_nd(rungs, tf.where(hopeful & (share * SELECTIVE > 1)))

        def climb(step: tf.Tensor, _: Found) -> tuple[tf.Tensor, Found]:
            items, scores = self._search(query[None], *tf.unstack(rungs[step]))
            return step + 1, self.qualifying(Found(items[0], scores[0]), excluded, required)

        _, found = tf.while_loop(
            lambda step, found: (step < tf.shape(rungs)[0]) & (tf.size(found.items) < k),
            climb,
            (0, Found(tf.zeros([0], tf.int32), tf.zeros([0]))),
            shape_invariants=(tf.TensorShape([]), Found(*[tf.TensorShape([None])] * 2)),
        )

        def exact() -> Found:
            items = tf.cond(
                filtered, lambda: self.tags.items(pairs), lambda: tf.range(self.vectors.size)
            )
            scores = tf.cond(
                share < 0.25,
                lambda: dot(query, self.vectors.of(items)),
                lambda: tf.gather(dot(query, self.vectors.catalogue()), items),
            )
            return self.qualifying(Found(items, scores), excluded, required)

        items, scores = tf.cond(tf.size(found.items) < k, exact, lambda: found)
        return best(items, scores, k)
