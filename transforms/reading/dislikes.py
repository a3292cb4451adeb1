"""Which rows of a log say that their user did not like the item.

Those are the rows that `log.dislike` names, and those that the config leaves out for a low rating
or for an event such as `dislike`. A row that is also left out for anything else leaves no trace.
"""

import re

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from configs.conditions import Condition
from configs.sections.tables import Log
from transforms.reading import values
from transforms.reading.formats.cells import plain
from transforms.reading.rows import RowReader
from transforms.reading.values import mask

REWARD = -1.0
"""Marks a dislike among the stored events, whose rewards are never negative."""

_BETWEEN_WORDS = r"([a-z])([A-Z])|[-_./: ]+"
_OWN = r"(user|my|review|customer|overall|explicit) "
_NOT_OWN = r"age|avg|average|mean|total|num|count|content|maturity|mpaa|imdb|credit|seller|min|max"
RATING = re.compile(
    rf"(?!.*\b({_NOT_OWN})\b)(.+ )?(ratings?|stars?|liked|thumbs?( up)?|voted up)( (value|score))?"
    rf"|({_OWN})?(score|rate|grade|vote|overall|like|feedback|preference|(is )?recommend(ed)?)"
)
"""The whole name, in `words`, of a column that says how much the user liked the item."""
DISLIKE = re.compile(
    r"(.+ )?(dislike[ds]?|thumbs? ?down|down ?vote[ds]?|vote[ds]? down|not? ?(interested|for me)"
    r"|hide|hated?|swipe left|show less|negative feedback)( .+)?"
)
"""The whole name, in `words`, of an event by which a user turns an item down."""


def words(name: str) -> str:
    """`userRating`, `User-Rating` and `user.rating` are all `user rating`."""
    return re.sub(_BETWEEN_WORDS, r"\1 \2", name).strip().lower()


def set_aside_stated(reader: RowReader, log: Log) -> dict[str, np.ndarray]:
    """Sets aside the rows that `log.dislike` names, and returns them by the column that says so."""
    stated: dict[str, np.ndarray] = {}
    for condition in map(Condition.parse, log.dislike):
        if not reader.has(condition.column):
            continue
        rows, column = reader.meets(condition), plain(condition.column)
        reader.unused(rows, f"disliked, by `{condition.text}`")
        stated[column] = stated.get(column, False) | rows
    return stated


def disliked(
    reader: RowReader, log: Log, stated: dict[str, np.ndarray], chosen: np.ndarray
) -> np.ndarray:
    """True for each dislike. `chosen` is false for an item that was only shown."""
    by_column = dict(stated)
    for column, left_out in _left_out(reader, log):
        rows = left_out & chosen & _judges(column, reader.cells(column))
        by_column[plain(column)] = by_column.get(plain(column), False) | rows
    found = np.logical_or.reduce([np.zeros(len(reader), bool), *by_column.values()])
    for condition, failed in reader.failed:
        found &= ~failed | by_column.get(plain(condition.column), False)
    return found


def _left_out(reader: RowReader, log: Log) -> list[tuple[str, np.ndarray]]:
    """Each column by which rows are left out for being too little, with those rows."""
    found = [
        (condition.column, failed)
        for condition, failed in reader.failed
        if condition.operator not in ("<", "<=") and failed.any()
    ]
    if log.rewards:
        found.append((log.reward or "", reader.set_aside_for(f"{log.reward} is not in `rewards`")))
    elif log.reward:
        found.append((log.reward, reader.set_aside_for("negative reward")))
    return found


def _judges(column: str, cells: pa.Array) -> np.ndarray:
    """Whether each cell holds a user's opinion of the item."""
    if RATING.fullmatch(words(column)) or DISLIKE.fullmatch(words(column)):
        return mask(values.present(cells).is_valid())
    if not pa.types.is_string(cells.type):
        return np.zeros(len(cells), bool)
    distinct = cells.unique()
    spelled = pc.replace_substring_regex(distinct, _BETWEEN_WORDS, r"\1 \2")
    is_dislike = values.matches(pc.utf8_lower(spelled), rf"^\s*({DISLIKE.pattern})\s*$")
    return mask(pc.is_in(cells, distinct.filter(is_dislike)))
