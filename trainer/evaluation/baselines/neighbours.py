"""The baselines that go from a query's latest items to others: item-kNN, and what follows."""

from collections.abc import Iterable, Iterator
from itertools import pairwise

import numpy as np
import scipy.sparse as sp

from trainer.evaluation.baselines.log import TrainingLog
from trainer.inputs.queries import Queries
from trainer.ranking.exact import Scored
from transforms.arrays import first_of_run, stable_order

HISTORY = 30
DECAY = 0.85  # An event weighs this much of the one after it.
NEIGHBOURS = 500
SHRINKAGE = 200  # Added to each count, so that a few chance meetings are not a similarity.
PAIRS = 100_000_000  # The most pairs to count: in a large log, only events that are close pair up.
SHORTEST_BASKET = 20
BLOCK = 256

SUCCESSOR_HISTORY, SUCCESSOR_DECAY = 3, 0.4
STEPS = 3  # An event that comes n steps later counts 1/n.
LATEST_EVENTS = 2_000_000
SUCCESSORS = 200
SUCCESSOR_SHRINKAGE = 10


def neighbour_scores(log: TrainingLog, queries: Queries, boost: np.ndarray) -> Iterator[Scored]:
    """Each query's candidates. `boost` [items] multiplies an item's score, and 0 leaves it out."""
    latest = profiles(queries, len(boost), HISTORY, DECAY)
    needed = np.unique(latest.indices)
    neighbours = _neighbours(_baskets(log), needed, boost)
    return product_rows(latest[:, needed], neighbours)


def profiles(queries: Queries, size: int, length: int, decay: float) -> sp.csr_array:
    """[queries, items]: recency weights on the latest events, and 1 on the seed item."""
    splits, items = queries.histories(length)
    rows = np.repeat(np.arange(len(queries)), np.diff(splits))
    weights = decay ** (splits[rows + 1] - 1 - np.arange(len(items)))
    seeded = np.flatnonzero(queries.seed_item >= 0)
    places = np.r_[rows, seeded], np.r_[items, queries.seed_item[seeded]]
    weights = np.r_[weights, np.ones(len(seeded))].astype(np.float32)
    return sp.csr_array((weights, places), (len(queries), size))


def _baskets(log: TrainingLog) -> sp.csr_array:
    """[baskets, items] of ones. A basket is a run of one user's events, or else one seed item's."""
    seeded = np.flatnonzero(log.seed_item >= 0)
    owner = np.where(log.user >= 0, log.user, -2 - log.seed_item)
    items = np.insert(log.item, seeded, log.seed_item[seeded])
    owner = np.insert(owner, seeded, owner[seeded])
    order = stable_order(owner)[::-1]  # Newest first, so that the newest run is whole.
    order = order[owner[order] != -1]
    sizes = np.unique(owner[order], return_counts=True)[1]

    length = sizes.max(initial=SHORTEST_BASKET)
    while length > SHORTEST_BASKET and sizes @ np.minimum(sizes, length) > PAIRS:
        length = int(length * 0.9)
    place = np.arange(len(order)) - first_of_run(owner[order])
    splits = np.append(np.flatnonzero(place % length == 0), len(order)).astype(np.int32)
    baskets = sp.csr_array(
        (np.ones(len(order), np.float32), items[order], splits), (len(splits) - 1, len(log.counts))
    )
    baskets.sum_duplicates()
    baskets.data[:] = 1
    return baskets


def _neighbours(baskets: sp.csr_array, needed: np.ndarray, boost: np.ndarray) -> sp.csr_array:
    """[needed, items]: the highest boosted similarities of each needed item."""
    scale = (np.bincount(baskets.indices, minlength=len(boost)) + SHRINKAGE) ** -0.5
    holding = baskets.T.tocsr()[needed]
    holding.data *= scale[np.repeat(needed, np.diff(holding.indptr))]
    baskets.data *= (scale * boost)[baskets.indices]
    baskets.eliminate_zeros()
    return strongest(product_rows(holding, baskets), NEIGHBOURS, len(boost))


def strongest(rows: Iterable[Scored], count: int, size: int) -> sp.csr_array:
    """A matrix of `size` columns that keeps the `count` highest scores of each row."""
    kept_items, kept_scores = [np.zeros(0, np.int32)], [np.zeros(0, np.float32)]
    for items, scores in rows:
        top = np.argpartition(scores, -count)[-count:] if len(scores) > count else slice(None)
        kept_items.append(items[top].copy())  # A view would keep the whole block alive.
        kept_scores.append(scores[top].copy())
    splits = np.cumsum([len(items) for items in kept_items], dtype=np.int32)
    entries = np.concatenate(kept_scores), np.concatenate(kept_items), splits
    return sp.csr_array(entries, (len(splits) - 1, size))


def product_rows(left: sp.csr_array, right: sp.csr_array) -> Iterator[Scored]:
    """The rows of a sparse product that would be too large to hold."""
    for start in range(0, left.shape[0], BLOCK):
        yield from table_rows(left[start : start + BLOCK] @ right)


def table_rows(table: sp.csr_array) -> Iterator[Scored]:
    for first, end in pairwise(table.indptr.tolist()):
        yield table.indices[first:end], table.data[first:end]


def successor_scores(log: TrainingLog, queries: Queries, boost: np.ndarray) -> Iterator[Scored]:
    """Each query's candidates. `boost` [items] multiplies an item's score, and 0 leaves it out."""
    latest = profiles(queries, len(boost), SUCCESSOR_HISTORY, SUCCESSOR_DECAY)
    needed = np.unique(latest.indices)
    chances = _transitions(log, needed, len(boost))
    totals = chances.sum(1) + SUCCESSOR_SHRINKAGE
    chances.data *= boost[chances.indices] / np.repeat(totals, np.diff(chances.indptr))
    chances.eliminate_zeros()
    return product_rows(latest[:, needed], strongest(table_rows(chances), SUCCESSORS, len(boost)))


def _transitions(log: TrainingLog, needed: np.ndarray, size: int) -> sp.csr_array:
    """[needed, items]: how often one item followed another, for one user or as its seed item."""
    user, item, seed_item = (c[-LATEST_EVENTS:] for c in (log.user, log.item, log.seed_item))
    row = np.full(size + 1, -1, np.int32)  # The last place is that of a seed item of -1.
    row[needed] = np.arange(len(needed))
    pairs = [(row[seed_item], item)]
    order = stable_order(user)
    user, item = user[order], item[order]
    source = np.where(user >= 0, row[item], -1)
    pairs += [
        (np.where(user[:-step] == user[step:], source[:-step], -1), item[step:])
        for step in range(1, STEPS + 1)
    ]
    rows = [first[first >= 0] for first, _ in pairs]
    columns = np.concatenate([second[first >= 0] for first, second in pairs])
    weights = np.repeat(1 / np.array([1, *range(1, STEPS + 1)], np.float32), list(map(len, rows)))
    return sp.csr_array((weights, (np.concatenate(rows), columns)), (len(needed), size))
