"""The quick look at every table that comes before any long work."""

import pyarrow as pa

from configs.config import Config
from configs.sections.tables import Log
from transforms.arrays import whole
from transforms.reading.entities import entity_columns
from transforms.reading.formats import Piece, format_of
from transforms.reading.log import read_log
from transforms.reading.rows import ReadRows, row_readers
from transforms.reading.rules import check_malformed, check_some_used, check_whole_items
from transforms.reading.sources import SourceFile, list_files


def check(config: Config) -> None:
    """Files and columns exist, and the log has rows that can be read as the config says."""
    for table in filter(None, (config.items, config.users)):
        next(row_readers(Piece(list_files(table)[0].path), table, entity_columns(table)), None)
    found = list_files(config.log)
    _check_columns(config.log, found)
    first = _first_rows(config.log, found)
    if not config.items:  # Otherwise the run asks the catalogue what is one item.
        check_whole_items(config.log, whole(first["item"]))


def _check_columns(log: Log, found: list[SourceFile]) -> None:
    """Some file has each column. An export that changes, changes in its newest file."""
    newest_first = sorted(found, key=lambda file: file.modified)[::-1]
    lacking: set[str] | None = None
    for file in newest_first:
        for batch in read_log(Piece(file.path), log, lenient=True):
            lacking = set(batch.lacks) if lacking is None else lacking & set(batch.lacks)
            if not lacking:
                return
            if format_of(file.path, log) != "excel":  # Only sheets differ within a file.
                break
    for file in newest_first:  # Read strictly, it names the column and the nearest.
        next(read_log(Piece(file.path), log), None)


def _first_rows(log: Log, found: list[SourceFile]) -> pa.Table:
    """Reads as far as the first row that is used."""
    unused: list[ReadRows] = []
    for file in found:
        for batch in read_log(Piece(file.path), log, lenient=True):
            rows = len(batch.rows) + len(batch.set_aside)
            # A wrong setting spoils most rows. A smaller share is judged on the whole log.
            if batch.set_aside["malformed"].to_numpy().sum() > max(rows / 2, 100):
                check_malformed(log, rows, batch.set_aside)
            if len(batch.rows):
                return batch.rows
            if len(unused) < 10 and rows:
                unused.append(batch)
    check_some_used(log, unused)
    return unused[0].rows
