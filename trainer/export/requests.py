"""Held-out events, turned back into what a caller would have sent."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np
import pyarrow as pa
import tensorflow as tf

from trainer.evaluation.queries import Queries, held_out
from trainer.model.frozen import FrozenTowers
from transforms.columns import Bags
from transforms.dataset import Dataset
from transforms.features.graph import FeatureTransform
from transforms.served import as_ids, missing, padded

SAMPLE = 1000
TUNING_SHARE = 0.6
STRANGER_EVERY = 16
LONGEST_PAST = 1000
BATCH = 200


def sample(dataset: Dataset, seed: int) -> tuple[Queries, Queries]:
    """Recent requests to tune on, and others to check on. A few are made those of strangers."""
    queries = held_out(dataset, dataset.validation_from, None, False, SAMPLE, seed)
    if len(queries) < SAMPLE:
        queries = held_out(dataset, None, None, False, SAMPLE, seed)
    if len(queries) < 2:  # Nobody has chosen an item of this catalogue yet.
        nobody, zero = np.full(2, -1), np.zeros(2, np.int64)
        empty = Bags(np.zeros(3, np.int64), zero[:0], np.zeros(0, np.float32), 0)
        context = empty if dataset.context_size else None
        queries = Queries(nobody, nobody, zero, nobody, zero, zero, zero[:0], context)
    order = np.random.default_rng(seed).permutation(len(queries))
    stranger = np.arange(len(queries)) % STRANGER_EVERY == 1
    queries = queries.take(order)
    queries = replace(
        queries,
        user=np.where(stranger, -1, queries.user),
        past_ends=np.where(stranger, queries.past_starts, queries.past_ends),
    )
    first, second = np.split(np.arange(len(queries)), [int(TUNING_SHARE * len(queries))])
    return queries.take(first), queries.take(second)


@dataclass(frozen=True)
class Names:
    """The ids of users and items, by identity."""

    users: pa.Array
    items: pa.Array
    has_seed_item: bool

    def requests(self, queries: Queries) -> Iterator[dict[str, np.ndarray]]:
        """In batches, and without context, whose raw values are not stored."""
        return map(self._request, _batches(queries))

    def embed(
        self, towers: FrozenTowers, queries: Queries, blank: FeatureTransform | None = None
    ) -> np.ndarray:
        """What the trainer makes of the queries: with their context, or with a `blank` one."""
        vectors = []
        for batch in _batches(queries):
            request = {name: tf.constant(rows) for name, rows in self._request(batch).items()}
            context = None
            if blank:
                context = blank({n: missing(s, len(batch)) for n, s in blank.input_specs.items()})
            elif bags := batch.context:
                context = (
                    tf.RaggedTensor.from_row_splits(bags.values.astype(np.int64), bags.splits),
                    tf.RaggedTensor.from_row_splits(bags.weights, bags.splits),
                )
            user, history = request["user_id"], request["history"]
            vectors.append(towers.query(user, history, request.get("seed_item"), context).numpy())
        return np.concatenate(vectors)

    def _request(self, queries: Queries) -> dict[str, np.ndarray]:
        request = {
            "user_id": as_ids(self.users, queries.user),
            "history": as_ids(self.items, pasts(queries)),
        }
        if self.has_seed_item:
            request["seed_item"] = as_ids(self.items, queries.seed_item)
        return request


def pasts(queries: Queries) -> np.ndarray:
    return padded(*queries.histories(LONGEST_PAST))


def _batches(queries: Queries) -> Iterator[Queries]:
    return map(queries.take, np.array_split(np.arange(len(queries)), -(-len(queries) // BATCH)))
