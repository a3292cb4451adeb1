"""One negative for each distinct positive, so that each user and item has as many of both."""

from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import ArrayLike

from configs.errors import UserError
from transforms.negatives.drawing import cells, column_counts, draw, row_counts
from transforms.negatives.repair import repair


@dataclass(frozen=True)
class Negatives:
    """Pairs of the caller's own ids, sorted by user and then by item."""

    users: np.ndarray
    items: np.ndarray
    shortfall: int
    """Distinct positives minus negatives. Above 0 only where no exact balance exists."""


def balanced_negatives(users: ArrayLike, items: ArrayLike, seed: int = 0) -> Negatives:
    """Draws negatives for the positive pairs `(users[n], items[n])`; ids are integers or strings.

    No negative is a positive or repeats, and no user or item gets more negatives than it has
    distinct positives. Within those rules the set is as large as any can be. It depends on the
    seed and on the set of positives, not on their order.
    """
    user_ids, rows = _numbered(np.asarray(users), "users")
    item_ids, columns = _numbered(np.asarray(items), "items")
    if len(rows) != len(columns):
        raise UserError(f"Expected one item for each user, got {len(columns)} and {len(rows)}.")
    positives = cells(rows, columns, (len(user_ids), len(item_ids)))
    rng = np.random.default_rng(seed)
    drawn = draw(positives, row_counts(positives), column_counts(positives), rng)
    negatives = repair(positives, drawn, rng)
    negatives.sort_indices()
    return Negatives(
        users=np.repeat(user_ids, row_counts(negatives)),
        items=item_ids[negatives.indices],
        shortfall=int(positives.nnz - negatives.nnz),
    )


def _numbered(ids: np.ndarray, name: str) -> tuple[np.ndarray, np.ndarray]:
    """The distinct ids in order, and each id's place among them. Hashing beats `np.unique`."""
    if ids.ndim != 1:
        raise UserError(f"Expected {name} to have one dimension, got the shape {ids.shape}.")
    if not len(ids):
        return ids, np.zeros(0, np.int32)
    column = pa.array(ids, from_pandas=True)
    if column.null_count:
        raise UserError(f"{column.null_count} of the {name} are missing. Drop those pairs first.")
    distinct = pc.unique(column).sort()
    places = pc.index_in(column, distinct).to_numpy()
    return distinct.to_numpy(zero_copy_only=False).astype(ids.dtype), places
