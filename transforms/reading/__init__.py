"""Users' tables, however they were saved, as Arrow batches in one normal form.

A file is found (`sources`), cut into cells (`formats`), and given meaning (`log`, `entities`).
`rules` holds what can be judged only on a whole table.
"""

from transforms.reading.checks import check
from transforms.reading.entities import read_entities, read_text_columns
from transforms.reading.formats import Piece, pieces
from transforms.reading.log import log_schema, read_log
from transforms.reading.rows import SET_ASIDE, ReadRows
from transforms.reading.rules import (
    check_catalogue_match,
    check_items_recur,
    check_malformed,
    stray_days,
)
from transforms.reading.sources import NoFiles, SourceFile, list_files
from transforms.reading.times import day_of

__all__ = [
    "SET_ASIDE",
    "NoFiles",
    "Piece",
    "ReadRows",
    "SourceFile",
    "check",
    "check_catalogue_match",
    "check_items_recur",
    "check_malformed",
    "day_of",
    "list_files",
    "log_schema",
    "pieces",
    "read_entities",
    "read_log",
    "read_text_columns",
    "stray_days",
]
