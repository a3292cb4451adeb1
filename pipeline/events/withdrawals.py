"""Which stored rows a `where` withdrawal covers."""

from collections.abc import Sequence

import numpy as np
import pyarrow as pa

from configs.conditions import Condition
from configs.errors import UserError
from configs.sections.tables import Log
from transforms.arrays import whole
from transforms.reading.formats.cells import Cells, plain
from transforms.reading.rows import RowReader
from transforms.reading.times import TimeColumn
from transforms.storage.events import Withdrawal

_ROLES = ("user", "item", "seed_item", "session", "time", "reward", "label", "event")


def covered(rows: pa.Table, withdrawals: Sequence[Withdrawal], log: Log) -> np.ndarray:
    """True for each row that meets all the conditions of any withdrawal."""
    found = np.zeros(len(rows), bool)
    for withdrawal in withdrawals:
        if withdrawal.where:
            conditions = map(Condition.parse, withdrawal.where)
            found |= np.logical_and.reduce([_meets(rows, each, log) for each in conditions])
    return found


def stored_column(name: str, log: Log) -> str:
    """The event store's column for one of the log's, or for a role such as `user`."""
    columns = {role: role for role in _ROLES if getattr(log, role)}
    if log.rewards:  # The store has the rewards, and not the names that they were given for.
        del columns["reward"]
    for role in list(columns):
        given = getattr(log, role)
        columns |= dict.fromkeys([given] if isinstance(given, str) else given, role)
    for feature, settings in log.context.items():
        if settings.type in ("categorical", "numeric", "text"):
            columns[settings.column or feature] = f"context.{feature}"
    for known, stored in columns.items():
        if plain(known) == plain(name):
            return stored
    raise UserError(
        f"The event store has no column {name!r} to withdraw by. It has {', '.join(columns)}. "
        "To filter on another column of the raw files, use `log.where`."
    )


def _meets(rows: pa.Table, condition: Condition, log: Log) -> np.ndarray:
    name = stored_column(condition.column, log)
    column = whole(rows[name])
    if name == "time":
        column = column.cast(pa.timestamp("us", "UTC"))
    elif pa.types.is_float32(column.type):  # As text, 0.1 stays 0.1.
        column = column.cast(pa.string())
    table = log.model_copy(update={"time_format": None, "decimal": None})
    cells = Cells({condition.column: column}, np.arange(len(rows)))
    times = TimeColumn(f"`{condition.text}`", table, lambda: [column])
    return RowReader("the event store", table, cells, lambda _: times).meets(condition)
