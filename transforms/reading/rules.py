"""What can be judged only on many rows at once."""

import json
from collections.abc import Mapping, Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from configs.config import Config
from configs.errors import UserError
from configs.sections.tables import Log, Table
from transforms.reading.elements import basket_separator
from transforms.reading.rows import ReadRows
from transforms.reading.values import mask

STRAY_SHARE = 0.05
MIN_CATALOGUE_MATCH = 0.1
MIN_RECURRING, _FEWEST_EVENTS = 0.05, 30
_PLACEHOLDERS_UNTIL, _PLACEHOLDERS_FROM = 2, 47_117  # 1970-01-03 and 2099-01-01


def check_malformed(
    table: Table, rows_read: int, set_aside: pa.Table, malformed: int | None = None
) -> None:
    """Stops above the allowed share. Given the count `malformed`, `set_aside` may be a sample."""
    examples = set_aside.filter(set_aside["malformed"])
    count = len(examples) if malformed is None else malformed
    if count > table.max_malformed * rows_read:
        lenient = ", or raise `max_malformed` to do without them" if table.max_malformed else ""
        raise UserError(
            f"{count:,} of {rows_read:,} rows read from {table.path} are malformed, over the "
            f"{table.max_malformed * 100:g}% allowed:\n{_examples(examples)}\n"
            f"Mend the rows or the setting named{lenient}."
        )


def check_some_used(table: Table, batches: Sequence[ReadRows]) -> None:
    if any(len(batch.rows) for batch in batches):
        return
    if not any(len(batch.set_aside) for batch in batches):
        raise UserError(f"{table.path} has no rows. Export it again, or check the path.")
    examples = _examples(pa.concat_tables(batch.set_aside for batch in batches))
    raise UserError(
        f"Every row of {table.path} was set aside:\n{examples}\nMend the rows or the config."
    )


def _examples(set_aside: pa.Table) -> str:
    """The first row for each of the commonest reasons."""
    reasons = pc.value_counts(set_aside["reason"]).to_pylist()
    lines = []
    for reason in sorted(reasons, key=lambda reason: -reason["counts"])[:4]:
        at = pc.index(set_aside["reason"], reason["values"]).as_py()
        row = set_aside.slice(at, 1).to_pylist()[0]
        lines.append(f"  {row['source']}, row {row['row']}: {row['reason']}: {row['text'][:200]!r}")
    return "\n".join(lines)


def stray_days(rows_by_day: Mapping[int, int], max_gap_days: int) -> set[int]:
    """The days, counted from 1970, whose rows seem wrongly dated.

    Gaps cut the days into runs. A run at either end is stray when it holds few of the rows, or
    only placeholder dates such as 1970-01-01 and 2099-12-31.
    """
    if not rows_by_day:
        return set()
    days, counts = np.array(sorted(rows_by_day.items())).T
    runs = np.r_[0, np.cumsum(np.diff(days) > max_gap_days)]
    real = (days >= _PLACEHOLDERS_UNTIL) & (days < _PLACEHOLDERS_FROM)
    sizes = np.bincount(runs, counts) * (np.bincount(runs, real) > 0)
    solid = np.flatnonzero((sizes > max(1, STRAY_SHARE * sizes.sum())) | (sizes == sizes.max()))
    return set(days[(runs < solid[0]) | (runs > solid[-1])].tolist())


def hardly_recurs(events: int, items: int) -> bool:
    """Whether nearly every event has an item of its own, given the number of distinct items."""
    return events >= _FEWEST_EVENTS and events - items < MIN_RECURRING * events


def check_items_recur(events: int, items: int, config: Config) -> None:
    """Stops where there is nothing to learn: items share neither events nor features."""
    if hardly_recurs(events, items) and not (config.items and config.items.features):
        raise UserError(
            f"The {events:,} events of {config.log.path} name {items:,} different items in column "
            f"{config.log.item!r}. Hardly any item recurs, so there is nothing to learn. Check "
            "that `log.item` holds an item's id, and not a row's. If a cell holds several, set "
            "`log.item_separator`."
        )


def check_whole_items(log: Log, items: pa.Array, listed: pa.Array | None = None) -> None:
    """Stops where the item cells seem to hold baskets, and the config does not say."""
    if log.item_separator is None and (mark := basket_separator(items, listed)):
        example = items.filter(pc.match_substring(items, mark))[0].as_py()
        raise UserError(
            f"Column {log.item!r} of {log.path} seems to hold several items in a cell, such as "
            f"{example[:100]!r}. Set `log.item_separator: {json.dumps(mark)}` to split them, or "
            '`log.item_separator: ""` if each cell is one item.'
        )


def check_catalogue_match(log_items: pa.Array, catalogue_ids: pa.Array, path: str) -> None:
    """Stops when the catalogue at `path` seems to use other ids than the log's distinct items."""
    log_items, catalogue_ids = log_items.cast(pa.string()), catalogue_ids.cast(pa.string())
    known = mask(pc.is_in(log_items, catalogue_ids))
    # A small catalogue may well be the part of a long log that is still on sale.
    if known.sum() >= MIN_CATALOGUE_MATCH * min(len(log_items), 5 * len(catalogue_ids)):
        return
    unmatched = catalogue_ids.filter(pc.invert(pc.is_in(catalogue_ids, log_items)))
    in_log, in_catalogue = (
        ", ".join(repr(name[:60]) for name in names[:5].to_pylist())
        for names in (log_items.filter(~known), unmatched if len(unmatched) else catalogue_ids)
    )
    raise UserError(
        f"Only {known.sum():,} of the log's {len(log_items):,} items are in {path}.\n"
        f"  The log has:       {in_log}\n  The catalogue has: {in_catalogue}\n"
        "If a cell of the log holds several items, set `log.item_separator`. Otherwise check that "
        "`log.item` and `items.id` hold the same ids, leading zeros included."
    )
