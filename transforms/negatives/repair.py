"""Repairs a draw's dead ends, until no larger set of negatives exists.

A user who is short takes an item from another user, who takes another item in turn, until someone
takes an item that is short. This is push-relabel maximum flow, with all the pushes of a level made
at once. Free cells are far too many to list, so they are counted: all cells minus the taken ones.
"""

from dataclasses import dataclass

import numpy as np

from transforms.negatives.drawing import Cells, cells, column_counts, draw, row_counts, within


@dataclass(frozen=True)
class Frontier:
    """The users and items that are the same number of exchanges from an item that is short."""

    items: np.ndarray  # bool
    room: np.ndarray  # For each user of this level, their free cells among `items`; else 0.


def repair(positives: Cells, negatives: Cells, rng: np.random.Generator) -> Cells:
    """Grows `negatives` to a maximum within the row and column counts of `positives`."""
    user_quota, item_quota = row_counts(positives), column_counts(positives)
    while negatives.nnz < positives.nnz:
        taken = positives + negatives
        short = user_quota - row_counts(negatives)
        spare = item_quota - column_counts(negatives)
        levels = _levels(taken, negatives, short > 0, spare > 0)
        if not any(short[level.room > 0].any() for level in levels):
            break  # No augmenting path is left, which proves that the set is a maximum.
        for level, below in zip(levels[:0:-1], levels[-2::-1], strict=True):
            wanted = np.minimum(user_quota - row_counts(negatives), level.room)
            negatives = _exchange(taken, negatives, wanted, level.items, below.room, rng)
        wanted = np.minimum(user_quota - row_counts(negatives), levels[0].room)
        negatives = negatives + draw(taken, wanted, spare, rng)
    return negatives


def _levels(taken: Cells, negatives: Cells, short: np.ndarray, items: np.ndarray) -> list[Frontier]:
    """Searches breadth first from `items`, until it has met every short user that it can reach.

    Levels share no user and no item, so one level's exchanges leave the next one's cells alone.
    """
    levels = []
    new_users, new_items = np.ones_like(short), ~items
    while items.any() and (short & new_users).any():
        room = (items.sum() - taken @ items.astype(np.int32)) * new_users
        levels.append(Frontier(items, room))
        new_users &= room == 0
        items = new_items & (column_counts(negatives[np.flatnonzero(room)]) > 0)
        new_items &= ~items
    return levels


def _exchange(
    taken: Cells,
    negatives: Cells,
    wanted: np.ndarray,
    items: np.ndarray,
    can_give: np.ndarray,
    rng: np.random.Generator,
) -> Cells:
    """Moves negatives among `items` to users who want them, from users who can replace them."""
    takers, givers = np.flatnonzero(wanted), np.flatnonzero(can_give)
    can_take = (len(takers) - column_counts(taken[takers])) * items
    held = negatives[givers]
    useful = np.flatnonzero((can_take > 0)[held.indices])
    # A few offers for each wanted cell are enough, and keep the sorts below small.
    offers = rng.choice(useful, min(len(useful), 4 * wanted.sum() + 100_000), replace=False)
    rows, columns = np.repeat(givers, row_counts(held))[offers], held.indices[offers]
    fits = within(rows, can_give)
    rows, columns = rows[fits], columns[fits]

    gained = draw(taken, wanted, np.bincount(columns, minlength=len(items)), rng)
    given = within(columns, column_counts(gained))
    return (negatives > cells(rows[given], columns[given], taken.shape)) + gained
