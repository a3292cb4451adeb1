"""A random draw of free cells in the grid of users (rows) by items (columns), within quotas."""

from typing import TypeAlias

import numpy as np
from scipy.sparse import csr_array

Cells: TypeAlias = csr_array
"""A set of cells, as a boolean matrix. `a + b` is their union and `a > b` their difference."""


def cells(rows: np.ndarray, columns: np.ndarray, shape: tuple[int, int]) -> Cells:
    places = (rows.astype(np.int32, copy=False), columns.astype(np.int32, copy=False))
    return csr_array((np.ones(len(rows), bool), places), shape=shape)


def row_counts(grid: Cells) -> np.ndarray:
    return np.diff(grid.indptr)


def column_counts(grid: Cells) -> np.ndarray:
    return np.bincount(grid.indices, minlength=grid.shape[1])


def within(groups: np.ndarray, quota: np.ndarray) -> np.ndarray:
    """Marks the first `quota[g]` members of each group g."""
    order = np.argsort(groups, kind="stable")
    sizes = np.bincount(groups, minlength=len(quota))
    marked = np.empty(len(groups), bool)
    marked[order] = np.arange(len(groups)) < np.repeat(np.cumsum(sizes) - sizes + quota, sizes)
    return marked


def draw(taken: Cells, wanted: np.ndarray, offered: np.ndarray, rng: np.random.Generator) -> Cells:
    """Draws cells outside `taken`, at most `wanted` a row and `offered` a column, until none fits.

    Each round works on the rows and columns that are still open, so rounds shrink quickly.
    """
    shape = taken.shape
    rows, columns = (np.arange(size, dtype=np.int32) for size in shape)
    drawn_rows, drawn_columns = [rows[:0]], [columns[:0]]
    while wanted.any() and offered.any():
        open_rows, open_columns = np.flatnonzero(wanted), np.flatnonzero(offered)
        taken = taken[open_rows][:, open_columns]
        rows, columns = rows[open_rows], columns[open_columns]
        wanted = np.minimum(wanted[open_rows], len(columns) - row_counts(taken))
        offered = np.minimum(offered[open_columns], len(rows) - column_counts(taken))

        crowded = len(rows) * len(columns) <= 2 * taken.nnz
        new = (_pick_free_cells if crowded else _pair_tickets)(taken, wanted, offered, rng)
        drawn_rows.append(np.repeat(rows, row_counts(new)))
        drawn_columns.append(columns[new.indices])
        taken, wanted, offered = taken + new, wanted - row_counts(new), offered - column_counts(new)
    return cells(np.concatenate(drawn_rows), np.concatenate(drawn_columns), shape)


def _pair_tickets(
    taken: Cells, wanted: np.ndarray, offered: np.ndarray, rng: np.random.Generator
) -> Cells:
    """Gives each row and column a ticket for each cell it lacks, and pairs tickets at random.

    This samples the items' histogram without replacement, as Matchbox's sum tree does one by one.
    """
    rows, columns = (np.repeat(np.arange(len(n), dtype=np.int32), n) for n in (wanted, offered))
    rng.shuffle(rows if len(rows) > len(columns) else columns)
    pairs = min(len(rows), len(columns))
    return cells(rows[:pairs], columns[:pairs], taken.shape) > taken


def _pick_free_cells(
    taken: Cells, wanted: np.ndarray, offered: np.ndarray, rng: np.random.Generator
) -> Cells:
    """Lists the free cells and picks among them: in a crowded grid, random pairs mostly miss."""
    free = rng.permutation(np.flatnonzero(~taken.toarray()))
    rows, columns = np.divmod(free, taken.shape[1])
    fits = within(rows, wanted)
    rows, columns = rows[fits], columns[fits]
    fits = within(columns, offered)
    return cells(rows[fits], columns[fits], taken.shape)
