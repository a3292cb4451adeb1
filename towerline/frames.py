"""DataFrames and Arrow tables as input. Each is saved as Parquet, and read like any file."""

import json
import os
from collections.abc import Mapping
from contextlib import suppress
from typing import Any, TypeAlias

import numpy as np
import pandas as pd
import pyarrow as pa

from configs import loading
from configs.config import Config
from configs.errors import UserError
from pipeline.events import saved_frames

Frame: TypeAlias = pd.DataFrame | pa.Table


def is_frame(table: object) -> bool:
    return not isinstance(table, str | os.PathLike | None)


def with_frames(config: Any, **tables: Frame | None) -> Any:
    """The config with each frame as the `path` of its table: log, items or users."""
    given = {name: frame for name, frame in tables.items() if frame is not None}
    if not given:
        return config
    if not isinstance(config, Mapping):
        config = loading.load(config).model_dump(exclude_unset=True, by_alias=True)
    return {**config, **{n: {**(config.get(n) or {}), "path": f} for n, f in given.items()}}


def save_frames(given: object, config: Config) -> None:
    """Saves the frames of a dict config where `config`, which was loaded from it, reads them.

    No erased user is saved, or stays in a frame that was saved before.
    """
    sections = given if isinstance(given, Mapping) else {}
    for name in loading.TABLES:
        if is_frame(frame := (sections.get(name) or {}).get("path")):
            content = saved_frames.scrubbed(_as_parquet(frame, name), name, config)
            saved_frames.save(content, getattr(config, name).path)
        else:
            saved_frames.scrub(config, [name])


def write(frame: Frame, path: str) -> None:
    saved_frames.save(_as_parquet(frame, os.path.basename(path).split(".")[0]), path)


def _as_parquet(frame: Frame, name: str) -> bytes:
    table = _as_arrow(frame)
    if not len(table):
        raise UserError(f"The frame for `{name}` has no rows.")
    try:
        return saved_frames.as_parquet(table)
    except pa.ArrowException as error:
        raise UserError(f"A column of the frame cannot be saved: {error}. Drop it.") from None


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
