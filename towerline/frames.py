"""DataFrames and Arrow tables as input. Each is saved as Parquet, and read like any file."""

import json
import os
from collections.abc import Mapping
from contextlib import suppress
from typing import Any, TypeAlias

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq

from configs import loading
from configs.config import Config
from configs.errors import UserError
from transforms.storage import files

Frame: TypeAlias = pd.DataFrame | pa.Table


def is_frame(table: object) -> bool:
    return not isinstance(table, str | os.PathLike | None)


def with_frames(config: Any, **tables: Frame | None) -> Any:
    """The config with each frame as the `path` of its table: log, items or users."""
    given = {name: frame for name, frame in tables.items() if frame is not None}
    if not given:
        return config
    if not isinstance(config, Mapping):
        loaded = config if isinstance(config, Config) else loading.load(config)
        config = loaded.model_dump(exclude_unset=True, by_alias=True)
    return {**config, **{n: {**(config.get(n) or {}), "path": f} for n, f in given.items()}}


def save_frames(given: object, config: Config) -> None:
    """Saves the frames of a dict config where `config`, which was loaded from it, reads them."""
    for name in loading.TABLES if isinstance(given, Mapping) else ():
        if is_frame(frame := (given.get(name) or {}).get("path")):  # type: ignore[attr-defined]
            write(frame, getattr(config, name).path)


def write(frame: Frame, path: str) -> None:
    """Leaves a file that has this content untouched, so that the same frame makes no new work."""
    table = _as_arrow(frame)
    if not len(table):
        raise UserError(f"The frame for `{os.path.basename(path).split('.')[0]}` has no rows.")
    sink = pa.BufferOutputStream()
    try:
        pq.write_table(table.replace_schema_metadata().combine_chunks(), sink, 250_000)
    except pa.ArrowException as error:
        raise UserError(f"A column of the frame cannot be saved: {error}. Drop it.") from None
    content = sink.getvalue().to_pybytes()
    if not files.exists(path) or files.read(path) != content:
        files.write(path, content)


def _as_arrow(frame: Frame) -> pa.Table:
    if isinstance(frame, pd.DataFrame):
        indexes = [name for name in frame.index.names if name is not None and name not in frame]
        frame = frame.reset_index(indexes) if indexes else frame
        columns = [_column(cells) for _, cells in frame.items()]
        return pa.table(columns, names=[*map(str, frame.columns)])
    if not hasattr(frame, "__arrow_c_stream__") or isinstance(frame, pd.Series):
        raise UserError(
            f"Expected a path, a pandas DataFrame or an Arrow table, got {type(frame).__name__}."
        )
    return pa.table(frame)


def _column(cells: pd.Series) -> pa.Array:
    """As text where Arrow has no one type for it, as for ids that are numbers in some rows."""
    with suppress(pa.ArrowException, OverflowError, TypeError):
        column = pa.array(cells, from_pandas=True)
        if not isinstance(column.type, pa.BaseExtensionType):  # Periods and UUIDs
            return column
    return pa.array(cells.astype(object).map(_text, na_action="ignore"), pa.string())


def _text(cell: object) -> str:
    cell = cell.tolist() if isinstance(cell, np.ndarray) else cell
    return json.dumps(cell, default=str) if isinstance(cell, list | tuple | dict) else str(cell)
