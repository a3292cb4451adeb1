"""A log whose item column holds lists, such as a session's clicks, has one event an element."""

import re
from collections.abc import Collection

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from transforms.reading import values
from transforms.reading.formats.cells import Broken, Cells

# Brackets alone make no list: `[unknown]` is an id.
_WRITTEN_LIST = r"""(?s)^\s*\[\s*(["'].*["']|(null|-?\d)[\d\s,.eE+nul"'-]*|["'].*,.*)?\s*\]\s*$"""
_SEPARATORS = ("|", ";", ",", "\n", " + ", " ")
_CODE = r"^[A-Za-z_-]*\d+$"


def basket_separator(items: pa.Array, listed: pa.Array | None = None) -> str | None:
    """What stands between several items in these cells of text, if they seem to hold several.

    `listed` are the catalogue's ids, each of which is one item.
    """
    listed = pa.array([], pa.string()) if listed is None else listed.cast(pa.string())
    cells = items.drop_null().unique().cast(pa.string())
    cells = cells.filter(pc.invert(pc.is_in(cells, listed)))
    return next((mark for mark in _SEPARATORS if _are_baskets(cells, mark, listed)), None)


def _are_baskets(cells: pa.Array, mark: str, listed: pa.Array) -> bool:
    """What follows the mark in a basket is an item: it also comes first, or alone.

    The `The` of `Matrix, The` and the `Red` of `Shirt, Red, M` do not.
    """
    is_joined = values.mask(pc.match_substring(cells, mark))
    if is_joined.sum() < 2:
        return False
    lists = _split(cells, mark)
    parts, owners = values.texts(lists.flatten()), pc.list_parent_indices(lists).to_numpy()
    is_first, is_filled = np.diff(owners, prepend=-1) > 0, values.mask(parts.is_valid())
    # Codes such as 17 and SKU-17 need not recur. A key of two parts always has two.
    sizes = len(np.unique(values.lengths(lists)))
    if sizes > 2 and values.matches(parts, _CODE)[is_filled].all():
        return True
    if mark == " ":
        return False
    later = parts.filter(~is_first & is_filled).unique()
    recurs = values.mask(pc.is_in(later, pa.concat_arrays([parts.filter(is_first), listed])))
    # Some titles are like `Paris, Texas`. Cells that vary as baskets do need less proof.
    if sizes == 1 or is_joined.mean() < 0.2:
        enough = 0.8
    else:
        enough = 0.2 if sizes > 2 and is_joined.mean() > 0.5 else 0.4
    return bool(recurs.sum() >= 2 and recurs.mean() > enough)


def _split(cells: pa.Array, separator: str) -> pa.Array:
    words = values.texts(cells)
    if pc.any(pc.match_substring(words, "× ")).as_py():  # WooCommerce writes `2× Cap, 1× Belt`.
        start = f"(^|{re.escape(separator)})"
        words = pc.replace_substring_regex(words, rf"{start} *\d+× ", r"\1")
    return values.lists(words, separator)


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


def one_row_each(
    cells: Cells, item: str, whole: Collection[str] = (), separator: str | None = None
) -> Cells:
    """A row for each element of the `item` lists, and one with no item for an empty list.

    Other lists run alongside, except those named in `whole`. All else is repeated.
    """
    items = cells.columns[item]
    is_text = pa.types.is_string(items.type)
    items = _split(items, separator) if separator and is_text else lists_in(items)
    if items is None:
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
