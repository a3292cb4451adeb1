"""The what-follows baseline: the items that others chose soon after a query's last ones."""

from collections.abc import Iterator

import numpy as np
import scipy.sparse as sp

from trainer.evaluation.baselines.log import TrainingLog
from trainer.evaluation.baselines.neighbours import product_rows, profiles, strongest, table_rows
from trainer.evaluation.lists import Scored
from trainer.evaluation.queries import Queries
from transforms.arrays import stable_order

HISTORY, DECAY = 3, 0.4
STEPS = 3  # An event that comes n steps later counts 1/n.
LATEST_EVENTS = 2_000_000
SUCCESSORS = 200
SHRINKAGE = 10


def successor_scores(log: TrainingLog, queries: Queries, boost: np.ndarray) -> Iterator[Scored]:
    """Each query's candidates. `boost` [items] multiplies an item's score, and 0 leaves it out."""
    latest = profiles(queries, len(boost), HISTORY, DECAY)
    needed = np.unique(latest.indices)
    chances = _transitions(log, needed, len(boost))
    totals = chances.sum(1) + SHRINKAGE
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
