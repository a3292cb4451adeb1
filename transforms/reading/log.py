"""The interaction log in normal form."""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from configs.conditions import Condition
from configs.errors import UserError
from configs.sections.tables import Log
from transforms.reading import delta, dislikes, values
from transforms.reading.elements import one_row_each
from transforms.reading.features import feature_columns, feature_fields, read_features
from transforms.reading.formats import Piece, fields_of, read_cells
from transforms.reading.formats.cells import plain
from transforms.reading.rows import ReadRows, RowReader, row_readers
from transforms.reading.values import mask


def log_schema(log: Log) -> pa.Schema:
    """The same columns in any log, then `event` and the context. Times are UTC microseconds."""
    ids = [(name, pa.string()) for name in ("user", "item", "seed_item", "session")]
    facts = [("time", pa.int64()), ("reward", pa.float32()), ("label", pa.bool_())]
    facts += [("event", pa.string())] if log.event else []
    return pa.schema([*ids, *facts, *feature_fields(log.context, "context.")])


def read_log(piece: Piece, log: Log, lenient: bool = False) -> Iterator[ReadRows]:
    """Streams a piece of the log. Each row it holds is either used or set aside.

    If `lenient`, the file may be older than some of the columns, as each batch's `lacks` tells.
    """
    id_columns = (log.item, log.seed_item, log.session)
    wanted = _columns(log)
    needed = {log.item, *log.time_columns[:1], log.user or log.seed_item}
    optional = [name for name in wanted if lenient and name not in needed]
    lacks = tuple(optional)
    listed = {name: f for name, f in log.context.items() if f.type in ("multi_hot", "vector")}
    whole = {*filter(None, feature_columns(listed))}
    events = partial(one_row_each, item=log.item, whole=whole, separator=log.item_separator)
    for reader in row_readers(piece, log, wanted, events, optional):
        before, lacks = lacks, tuple(name for name in optional if not reader.has(name))
        _refuse_losses(piece.path, log, before, lacks)
        _refuse_unfiltered(piece, log, lacks)
        _refuse_records(reader, log.item)
        stated = dislikes.set_aside_stated(reader, log)
        user = _users(reader, log.user_columns, log.guests or ())
        item, seed_item, session = (
            reader.ids(name) if name else pa.nulls(len(reader), pa.string()) for name in id_columns
        )
        reader.unused(mask(item.is_null()), "no item")
        anonymous = mask(user.is_null()) & mask(seed_item.is_null())
        reader.unused(anonymous, "no user" if log.user else "no seed item")
        time = reader.times(*log.time_columns) if log.time else pa.nulls(len(reader), pa.int64())
        label = _labels(reader, log.label)
        reward = _rewards(reader, log, label)
        event = [reader.ids(log.event).fill_null("")] if log.event else []
        context = read_features(reader, log.context)
        columns = [user, item, seed_item, session, time, reward, label, *event, *context]
        rows = pa.table(columns, schema=log_schema(log))
        disliked = rows.filter(dislikes.disliked(reader, log, stated, label))
        yield replace(reader.finish(rows), dislikes=_as_dislikes(disliked, log), lacks=lacks)


def _columns(log: Log) -> list[str]:
    roles = (log.item, log.seed_item, log.session, *log.time_columns, log.reward, log.label)
    conditions = (Condition.parse(text).column for text in (*log.dislike, *log.where))
    names = (*log.user_columns, *roles, log.event, *feature_columns(log.context), *conditions)
    return list(dict.fromkeys(filter(None, names)))


def _refuse_unfiltered(piece: Piece, log: Log, lacks: tuple[str, ...]) -> None:
    """Without a condition's column, neither to keep all rows nor to drop them all would be safe.

    But before a log had event types, labels or rewards, each of its rows was a liking.
    """
    own = {plain(name) for name in (log.event, log.label, log.reward) if name}
    for condition in map(Condition.parse, log.where):
        passes_empty = condition.operator == ("in" if "" in condition.values else "not in")
        if passes_empty or condition.column not in lacks or plain(condition.column) in own:
            continue
        mend = "Add the column, or move the file out of `log.path`."
        if condition.operator == "in":
            kept = ", ".join(f'"{value}"' for value in (*condition.values, ""))
            mend += f" To keep its rows, allow empty cells: `{condition.column} in [{kept}]`."
        try:
            list(read_cells(piece, log, [log.item, condition.column]))
            cause = f"Part of {piece.path} has no column {condition.column!r}."
        except UserError as error:  # It names the nearest column, should this one be misspelt.
            cause = str(error)
        raise UserError(f"{cause}\n`where: {condition.text}` needs that column. {mend}")


def _refuse_losses(path: str, log: Log, before: tuple[str, ...], lacks: tuple[str, ...]) -> None:
    """A file needs one of the user columns, and a later sheet needs those of an earlier one."""
    if log.user and set(log.user_columns) <= set(lacks):
        raise UserError(f"{path} has no column {log.user_columns[0]!r}, nor another of `log.user`.")
    if lost := [name for name in lacks if name not in before]:
        raise UserError(
            f"The later rows of {path} have no column {lost[0]!r}, although the earlier ones do. "
            "Add it, or name one `sheet`."
        )


def _as_dislikes(rows: pa.Table, log: Log) -> pa.Table:
    """Those that say who disliked what and when, marked as dislikes."""
    for name in ("user", "item", "time") if log.time else ("user", "item"):
        rows = rows.filter(rows[name].is_valid())
    marks = np.full(len(rows), dislikes.REWARD, np.float32)
    return rows.set_column(rows.column_names.index("reward"), "reward", [marks])


def _refuse_records(reader: RowReader, item: str) -> None:
    first = reader.cells(item).drop_null()[:100]
    if fields := list(fields_of(item, first, reader.path)):
        raise UserError(
            f"Column {item!r} of {reader.path} holds records, not ids. "
            f"Set `item` to one of their fields: {', '.join(fields[:20])}."
        )


def _users(reader: RowReader, columns: tuple[str, ...], guests: tuple[str, ...]) -> pa.Array:
    """The first column that is filled. Among several, a word such as NULL fills none."""
    users = pa.nulls(len(reader), pa.string())
    for name in columns:
        found = reader.ids(name, used=mask(users.is_null()))
        if guests:
            nobody = pc.utf8_lower(values.ids(pa.array(guests)).values)
            found = pc.if_else(pc.is_in(pc.utf8_lower(found), nobody), values.NO_TEXT, found)
        if len(columns) == 1:
            return found
        users = pc.coalesce(users, values.present(found))
    return users


def _labels(reader: RowReader, column: str | None) -> np.ndarray:
    if not column or not reader.has(column):
        return np.ones(len(reader), bool)
    cells = reader.cells(column)
    labels = values.flags(cells).values
    # Compaction stores NULL in the rows from before a Delta table gained the column. But beside
    # nothing but 1, as an outer join leaves it, NULL may as well mean skipped.
    if delta.root_of(reader.path) and not pc.all(labels).as_py():
        labels = pc.if_else(cells.is_null(), True, labels)
    reader.malformed(mask(labels.is_null()), f"{column} is not 1 or 0, true or false, yes or no")
    return mask(labels)


def _rewards(reader: RowReader, log: Log, chosen: np.ndarray) -> np.ndarray:
    """A row that was shown and skipped earned nothing, and has the weight 1."""
    if not log.reward or not reader.has(log.reward):
        return np.ones(len(reader), np.float32)
    if log.rewards:
        types, known = (
            pc.utf8_lower(values.ids(names).values)
            for names in (reader.cells(log.reward), pa.array(list(log.rewards)))
        )
        found = pa.array(log.rewards.values(), pa.float64()).take(pc.index_in(types, known))
        missing = f"{log.reward} is not in `rewards`"
    else:
        found, missing = reader.numbers(log.reward), "no reward"
    reward = np.where(chosen, found.to_numpy(zero_copy_only=False), 1)
    reader.unused(np.isnan(reward), missing)
    reader.unused(reward < 0, "negative reward")
    return np.clip(reward, 0, log.max_reward).astype(np.float32)
