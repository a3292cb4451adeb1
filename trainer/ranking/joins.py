"""Matches items within each query of a batch."""

import tensorflow as tf

from trainer.ops.ranges import column, flat, pairs, unpaired

DIRECT_KEYS = 100_000  # Up to here, a table with a slot for every key is faster than hashing.


def matched_sums(
    wanted: tf.Tensor, row: tf.Tensor, keys: tf.Tensor, terms: tf.Tensor, keys_below: int
) -> tf.Tensor:
    """[B, C, F]: for each of `wanted` [B, C], the sum of the terms whose query and key are its own.

    `keys` [n, K] and `terms` [n, K, F] belong to the queries `row` [n]. No key is negative.
    """
    queries, size = tf.shape(wanted)[0], tf.size(wanted)
    # Equal pairs get equal numbers. Those that are not wanted get one that the sum drops.
    if keys_below <= DIRECT_KEYS:
        own = flat(column(tf.range(queries)) * keys_below + wanted)
        given = flat(column(row) * keys_below + keys)
        numbers = tf.math.unsorted_segment_max(tf.range(size), own, queries * keys_below)
        of_wanted, of_terms = tf.gather(numbers, own), tf.gather(numbers, given)
    else:
        both = tf.concat([_keyed(tf.range(queries), wanted), _keyed(row, keys)], 0)
        of_wanted, of_terms = tf.split(tf.unique(both).idx, [size, -1], num=2)
        of_terms = tf.where(of_terms < size, of_terms, -1)
    sums = tf.math.unsorted_segment_sum(tf.reshape(terms, [-1, terms.shape[-1]]), of_terms, size)
    return tf.gather(sums, tf.reshape(of_wanted, tf.shape(wanted)))


def heaviest(
    queries: tf.Tensor, row: tf.Tensor, keys: tf.Tensor, weights: tf.Tensor, count: int
) -> tf.Tensor:
    """[queries, count]: each query's keys with the most weight, padded with 0. Rows ascend."""
    distinct, which = tf.unique(pairs(row, keys))
    row, keys = unpaired(distinct)
    sums = tf.math.unsorted_segment_sum(weights, which, tf.size(keys))
    place = tf.range(tf.size(row)) - tf.gather(tf.searchsorted(row, tf.range(queries)), row)
    cells = tf.stack([row, place], 1)
    size = [queries, tf.maximum(tf.reduce_max(place), count) + 1]
    top = tf.math.top_k(tf.scatter_nd(cells, sums, size), count, sorted=False).indices
    return tf.gather(tf.scatter_nd(cells, keys, size), top, batch_dims=1)


def is_first(candidates: tf.Tensor) -> tf.Tensor:
    """[B, C]: true where a row names an item for the first time, and false for padding."""
    which = tf.unique(_keyed(tf.range(tf.shape(candidates)[0]), candidates)).idx
    places = tf.range(tf.size(which))
    first = tf.gather(tf.math.unsorted_segment_min(places, which, tf.size(which)), which)
    return tf.reshape(first == places, tf.shape(candidates)) & (candidates >= 0)


def _keyed(row: tf.Tensor, keys: tf.Tensor) -> tf.Tensor:
    return flat(column(tf.cast(row, tf.int64) * (1 << 32)) + tf.cast(keys, tf.int64))
