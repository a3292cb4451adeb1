"""What the scorer is fitted on: held-out queries, each with a sample of its candidates."""

from typing import NamedTuple, Self

import numpy as np
from scipy.sparse import csr_array

from trainer.evaluation.queries import Queries

SAMPLED = 96  # candidates of an example
MOST_TARGETS = 32  # among them
NEVER = -1e4


class Examples(NamedTuple):
    signals: np.ndarray  # [Q, C, S] float16
    offsets: np.ndarray  # [Q, C]: the log of how many candidates each one stands for
    targets: np.ndarray  # [Q, C]: the reward of each that the user chose, and 0 for the others

    @classmethod
    def joined(cls, parts: list[Self]) -> Self:
        return cls(*map(np.concatenate, zip(*parts, strict=True)))

    def take(self, rows: np.ndarray) -> Self:
        return type(self)(*(column[rows] for column in self))


def baskets(
    queries: Queries, weights: np.ndarray, items: int, limit: int, rng: np.random.Generator
) -> tuple[Queries, csr_array]:
    """Up to `limit` queries, and [queries, items]: the weight of each one's targets.

    A user's events of one instant are one query, so a basket costs no more than a single click.
    """
    asker = np.where(queries.user >= 0, queries.user, -1 - np.arange(len(queries)))
    keys = np.stack([queries.time, asker, queries.seed_item], 1)
    _, first, basket = np.unique(keys, return_index=True, return_inverse=True, axis=0)
    targets = csr_array((weights, (basket, queries.item)), (len(first), items))
    kept = np.sort(rng.permutation(len(first))[:limit])
    return queries.take(first[kept]), targets[kept]


def sample(
    found: np.ndarray, targets: np.ndarray, rng: np.random.Generator
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Of candidates and their targets [B, ?]: `SAMPLED` items, their offsets and their targets.

    The targets are taken first, and the others at random.
    """
    padding = [(0, 0), (0, max(SAMPLED - found.shape[1], 0))]
    found, targets = np.pad(found, padding, constant_values=-1), np.pad(targets, padding)
    turn, is_target = rng.random(found.shape, np.float32), targets > 0
    last = np.partition(np.where(is_target, turn, 1), MOST_TARGETS - 1, 1)[
        :, MOST_TARGETS - 1, None
    ]
    is_taken = is_target & (turn <= last)
    columns = np.argpartition(turn + (found < 0) - 2 * is_taken, SAMPLED - 1, 1)[:, :SAMPLED]
    items, taken = (np.take_along_axis(each, columns, 1) for each in (found, targets * is_taken))
    others = np.maximum([(part >= 0).sum(1) - is_taken.sum(1) for part in (found, items)], 1)
    offsets = np.where(taken > 0, 0, np.log(others[0] / others[1])[:, None])
    return items, np.where(items >= 0, offsets, NEVER).astype(np.float32), taken
