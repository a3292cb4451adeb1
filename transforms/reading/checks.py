"""The quick look at every table that comes before any long work."""

from configs.config import Config
from configs.sections.tables import Log
from transforms.reading.entities import entity_columns
from transforms.reading.formats import Piece
from transforms.reading.log import read_log
from transforms.reading.rows import ReadRows, row_readers
from transforms.reading.rules import check_malformed, check_some_used
from transforms.reading.sources import SourceFile, list_files


def check(config: Config) -> None:
    """Files and columns exist, and the log has rows that can be read as the config says."""
    for table in filter(None, (config.items, config.users)):
        next(row_readers(Piece(list_files(table)[0].path), table, entity_columns(table)), None)
    found = list_files(config.log)
    _check_log(config.log, found)
    if len(found) > 1:  # An export that changes, changes in its newest file.
        next(read_log(Piece(found[-1].path), config.log), None)


def _check_log(log: Log, found: list[SourceFile]) -> None:
    """Reads as far as the first row that is used."""
    unused: list[ReadRows] = []
    for file in found:
        for batch in read_log(Piece(file.path), log):
            rows = len(batch.rows) + len(batch.set_aside)
            # A wrong setting spoils most rows. A smaller share is judged on the whole log.
            if batch.set_aside["malformed"].to_numpy().sum() > max(rows / 2, 100):
                check_malformed(log, rows, batch.set_aside)
            if len(batch.rows):
                return
            if len(unused) < 10 and rows:
                unused.append(batch)
    check_some_used(log, unused)
