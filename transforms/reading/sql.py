"""DuckDB, which sniffs separators and parses JSON and dates. It never fetches an extension."""

import functools
from typing import Any

import pyarrow as pa


class QueryError(Exception):
    """DuckDB refused a statement or its parameters."""


@functools.cache
def _database() -> Any:
    import duckdb  # It takes 0.2 s, which a command that only spells ids need not pay.

    offline = {"autoinstall_known_extensions": False, "autoload_known_extensions": False}
    database = duckdb.connect(config={**offline, "temp_directory": ""})
    database.execute("SET GLOBAL TimeZone = 'UTC'; SET GLOBAL Calendar = 'gregorian'")
    return database


def query(statement: str, cells: pa.Array | None = None, **parameters: object) -> pa.Table:
    """Runs a statement, in which the table `cells` has the one column `cell`."""
    import duckdb

    with _database().cursor() as cursor:
        if cells is not None:
            cursor.register("cells", pa.table({"cell": cells}))
        try:
            return cursor.sql(statement, params=parameters).to_arrow_table()
        except duckdb.Error as error:
            raise QueryError(error) from error


def select(expression: str, cells: pa.Array, **parameters: object) -> pa.Array:
    """The value of an expression for each `cell`."""
    return query(f"SELECT {expression} FROM cells", cells, **parameters)[0].combine_chunks()
