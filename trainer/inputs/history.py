"""What a query reads of its user's past: one definition for training, evaluation and serving.

Training holds the whole log as one `Events`, evaluation the pasts of its queries, and serving the
histories of one request. From there on they run the same code.
"""

from typing import NamedTuple, Self

import numpy as np
import tensorflow as tf

from trainer.inputs.batch import QueryInputs, Tokens
from trainer.inputs.queries import Queries
from trainer.ops.noise import Noise
from trainer.ops.ranges import pairs, ranges, row_ids, unpaired

PAST_ITEMS = 1000  # the most distinct items that a query reads
PAST_SAMPLE = 48  # how many of those a training step reads
DROPOUT = 0.1
EVENTS_AT_ONCE = 1 << 15


class Events(NamedTuple):
    """Users' events end to end, each user's oldest first. All int32."""

    items: tf.Tensor  # [n]
    types: tf.Tensor | None  # [n], where the log has event types
    firsts: tf.Tensor  # the items of the events in which a user first has an item
    firsts_before: tf.Tensor  # [n + 1]: how many of those lie before each position

    @classmethod
    def of(cls, owners: tf.Tensor, items: tf.Tensor, types: tf.Tensor | None = None) -> Self:
        """`owners` [n] tells the users apart."""
        distinct, which = tf.unique(pairs(owners, items))
        ends = tf.range(1, tf.size(which) + 1)
        first_end = tf.math.unsorted_segment_min(ends, which, tf.size(distinct))
        marks = tf.math.unsorted_segment_sum(tf.ones_like(first_end), first_end, tf.size(ends) + 1)
        items, types = (None if c is None else tf.convert_to_tensor(c) for c in (items, types))
        return cls(items, types, unpaired(distinct)[1], tf.cumsum(marks))

    @classmethod
    def of_log(cls, owners: np.ndarray, items: np.ndarray, types: np.ndarray | None) -> Self:
        """The same for many events. `owners` ascend, and a few are taken at a time, in cache."""
        cuts = np.unique(np.searchsorted(owners, owners[::EVENTS_AT_ONCE]))[1:]
        parts = list(map(cls.of, np.split(owners, cuts), np.split(items, cuts)))
        firsts = [part.firsts.numpy() for part in parts]
        offsets = np.cumsum([0, *map(len, firsts[:-1])], dtype=np.int32)
        before = [
            part.firsts_before.numpy()[1:] + n for part, n in zip(parts, offsets, strict=True)
        ]
        columns = items, types, np.concatenate(firsts), np.concatenate([offsets[:1], *before])
        return cls(*(None if c is None else tf.convert_to_tensor(c) for c in columns))


class Latest(NamedTuple):
    """Each query's latest events, flat. Rows ascend, and a row's events are oldest first."""

    items: tf.Tensor
    types: tf.Tensor | None
    row: tf.Tensor
    age: tf.Tensor  # how many of its row's events follow an event


class DistinctPast(NamedTuple):
    """The distinct items that each query's user had, or an even sample of them, flat."""

    items: tf.Tensor
    row: tf.Tensor
    sizes: tf.Tensor  # [B] float32: how many each row has, before sampling


class History(NamedTuple):
    """Query b's user had the events `start[b]:stop[b]`, and no others before them."""

    events: Events
    start: tf.Tensor
    stop: tf.Tensor

    def latest(self, length: int, noise: Noise | None = None) -> Latest:
        """With `noise`, some of the events are dropped."""
        splits, at = ranges(tf.maximum(self.start, self.stop - length), self.stop)
        row = row_ids(splits)
        if noise is not None:
            kept = tf.where(noise.uniform(tf.shape(row)) >= DROPOUT)[:, 0]
            at, row = tf.gather(at, kept), tf.gather(row, kept)
        types = None if self.events.types is None else tf.gather(self.events.types, at)
        age = tf.gather(self.stop - 1, row) - at
        return Latest(tf.gather(self.events.items, at), types, row, age)

    def distinct(self, most: int = PAST_ITEMS) -> tuple[tf.Tensor, tf.Tensor]:
        """Row splits and items: the `most` that each user most recently first had."""
        splits, at = ranges(*self._firsts(most))
        return splits, tf.gather(self.events.firsts, at)

    def distinct_counts(self) -> tf.Tensor:
        """[B] float32."""
        start, stop = self._firsts()
        return tf.cast(stop - start, tf.float32)

    def past(self, noise: Noise | None = None) -> DistinctPast:
        """The distinct items. With `noise`, each draw comes from a stretch of them of its own."""
        start, stop = self._firsts()
        sizes = self.distinct_counts()
        if noise is None:
            splits, at = ranges(start, stop)
            row = row_ids(splits)
        else:
            draws = tf.minimum(tf.math.ceil(sizes * (1 - DROPOUT)), PAST_SAMPLE)
            splits, turn = ranges(0, tf.cast(draws, tf.int32))
            row = row_ids(splits)
            place = tf.cast(turn, tf.float32) + 0.999 * noise.uniform(tf.shape(row))
            offset = tf.cast(place * tf.gather(sizes / tf.maximum(draws, 1), row), tf.int32)
            at = tf.gather(start, row) + offset
        return DistinctPast(tf.gather(self.events.firsts, at), row, sizes)

    def _firsts(self, most: int = PAST_ITEMS) -> tuple[tf.Tensor, tf.Tensor]:
        start, stop = (tf.gather(self.events.firsts_before, at) for at in (self.start, self.stop))
        return tf.maximum(start, stop - most), stop


def model_inputs(queries: Queries) -> tuple[QueryInputs, Events]:
    starts = np.unique(queries.past_starts)
    lengths = np.diff(starts, prepend=0, append=len(queries.past_items))
    owners = np.repeat(np.arange(len(lengths), dtype=np.int32), lengths)
    events = Events.of_log(owners, queries.past_items.astype(np.int32), queries.past_types)
    columns = (queries.user, queries.seed_item, queries.past_starts, queries.past_ends)
    context = QueryInputs.of_strangers(len(queries)).context
    if bags := queries.context:
        context = Tokens(bags.splits.astype(np.int32), bags.values, bags.weights)
    user, seed_item, start, stop = (column.astype(np.int32) for column in columns)
    return QueryInputs(user, seed_item, start, stop, context), events
