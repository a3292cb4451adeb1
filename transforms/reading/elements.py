"""A log whose item column holds lists, such as a session's clicks, has one event an element."""

from collections.abc import Collection

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from transforms.reading import values
from transforms.reading.formats.cells import Broken, Cells

# Brackets alone make no list: `[unknown]` is an id.
_WRITTEN_LIST = r"""(?s)^\s*\[\s*(["'].*["']|(null|-?\d)[\d\s,.eE+nul"'-]*|["'].*,.*)?\s*\]\s*$"""


def lists_in(cells: pa.Array) -> pa.Array | None:
    """The cells as lists, where they are stored so or some are written like `["a", "b"]`."""
    if values.is_list(cells):
        return cells.cast(pa.list_(cells.type.value_type))
    if not pa.types.is_string(cells.type) or not pc.any(pc.starts_with(cells, "[")).as_py():
        return None
    written = values.matches(cells, _WRITTEN_LIST)
    if not written.any():
        return None
    alone = pa.ListArray.from_arrays(np.arange(len(cells) + 1, dtype=np.int32), cells)
    return pc.if_else(written, values.lists(pc.if_else(written, cells, None), "|"), alone)


def one_row_each(cells: Cells, item: str, whole: Collection[str] = ()) -> Cells:
    """A row for each element of the `item` lists, and one with no item for an empty list.

    Other lists run alongside, except those named in `whole`. All else is repeated.
    """
    if (items := lists_in(cells.columns[item])) is None:
        return cells
    lengths = values.lengths(items)
    others = {n: lists_in(c) for n, c in cells.columns.items() if n != item and n not in whole}
    lists = {name: each for name, each in others.items() if each is not None} | {item: items}
    broken, counts = list(cells.broken), np.maximum(lengths, 1)
    for name, each in lists.items():
        own = values.lengths(each)
        uneven = np.flatnonzero((own != lengths) & (own > 0) & (lengths > 0) & (counts > 0))
        reason = f"{name} has not one entry for each of {item}"
        shown = values.texts(each.take(uneven)).fill_null("").to_pylist()
        broken += map(Broken, cells.rows[uneven].tolist(), [reason] * len(uneven), shown)
        counts[uneven] = 0
    row = np.repeat(np.arange(len(counts)), counts)
    place = np.arange(len(row)) - np.repeat(np.cumsum(counts) - counts, counts)
    columns = {
        name: _entries(lists[name], row, place) if name in lists else column.take(row)
        for name, column in cells.columns.items()
    }
    return Cells(columns, cells.rows[row], broken)


def _entries(lists: pa.Array, row: np.ndarray, place: np.ndarray) -> pa.Array:
    lengths = values.lengths(lists)
    starts = np.cumsum(lengths) - lengths
    return lists.flatten().take(pa.array(starts[row] + place, mask=place >= lengths[row]))
