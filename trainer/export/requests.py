"""Held-out events, turned back into what a caller would have sent."""

from dataclasses import replace

import numpy as np
import pyarrow as pa

from trainer.inputs.queries import Queries, held_out
from transforms.arrays import windows
from transforms.columns import Bags
from transforms.dataset import Dataset
from transforms.pasts import Pasts
from transforms.version import Inputs, named_pasts, request

TUNING_SHARE = 0.75
STRANGER_EVERY = 16
LONGEST_PAST = 1000
BATCH = 200


def sample(dataset: Dataset, pasts: Pasts, count: int, seed: int) -> tuple[Queries, Queries]:
    """Recent queries to tune on, and others to check on. A few are made those of strangers.

    The second lot has no context, since a request takes raw values and those are not stored.
    """
    since = max(dataset.validation_from, pasts.since)
    queries = held_out(dataset, since, None, False, count, seed, pasts)
    if len(queries) < count:
        queries = held_out(dataset, pasts.since, None, False, count, seed, pasts)
    if len(queries) < 2:  # Nobody has chosen an item of this catalogue yet.
        nobody, zero = np.full(2, -1), np.zeros(2, np.int64)
        empty = Bags(np.zeros(3, np.int64), zero[:0], np.zeros(0, np.float32), 0)
        context = empty if dataset.context_size else None
        types = None if pasts.types is None else pasts.types[:0]
        queries = Queries(nobody, nobody, zero, nobody, zero, zero, zero[:0], context, types)
    queries = queries.take(np.random.default_rng(seed).permutation(len(queries)))
    stranger = np.arange(len(queries)) % STRANGER_EVERY == 1
    ends = np.where(stranger, queries.past_starts, queries.past_ends)
    queries = replace(queries, user=np.where(stranger, -1, queries.user), past_ends=ends)
    first, second = np.split(np.arange(len(queries)), [int(TUNING_SHARE * len(queries))])
    return _as_sent(queries.take(first)), _as_sent(replace(queries.take(second), context=None))


def as_requests(dataset: Dataset, queries: Queries) -> list[Inputs]:
    """In batches, and without context, whose raw values are not stored."""
    sent = _as_sent(queries)
    pasts = named_pasts(dataset, np.append(0, sent.past_ends), sent.past_items, sent.past_types)
    users = as_ids(dataset.ids("users"), queries.user).tolist()
    seeds = as_ids(dataset.ids("items"), queries.seed_item).tolist()
    batches = (slice(start, start + BATCH) for start in range(0, len(queries), BATCH))
    return [request(users[rows], pasts[rows], {}) | {"seed_item": seeds[rows]} for rows in batches]


def seen(queries: Queries) -> np.ndarray:
    """[Q, ?]: the identities in each query's history, padded with -1."""
    return padded(*queries.histories(LONGEST_PAST))


def _as_sent(queries: Queries) -> Queries:
    """Each query gets its own copy of its latest events, and has no earlier ones."""
    starts = np.maximum(queries.past_starts, queries.past_ends - LONGEST_PAST)
    splits, kept = windows(starts, queries.past_ends)
    return replace(
        queries,
        past_starts=splits[:-1],
        past_ends=splits[1:],
        past_items=queries.past_items[kept],
        past_types=None if queries.past_types is None else queries.past_types[kept],
    )


def padded(splits: np.ndarray, identities: np.ndarray) -> np.ndarray:
    """Ragged rows as one array [rows, ?], padded with -1."""
    lengths = np.diff(splits)
    array = np.full((len(lengths), max(1, lengths.max())), -1, np.int32)
    array[np.arange(array.shape[1]) < lengths[:, None]] = identities
    return array


def as_ids(known: pa.Array, identities: np.ndarray) -> np.ndarray:
    """Bytes in an array of the same shape, empty for -1."""
    flat = identities.ravel()
    ids = known.take(pa.array(flat, mask=flat < 0)).fill_null("").cast(pa.large_binary())
    return ids.to_numpy(zero_copy_only=False).reshape(identities.shape)
