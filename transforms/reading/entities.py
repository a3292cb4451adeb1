"""Tables that are read whole: the catalogue, the users and labels."""

from collections.abc import Callable, Iterable, Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from configs.errors import UserError
from configs.sections.tables import Items, Table, Users
from transforms.columns import ATTRIBUTE
from transforms.reading import attributes, values
from transforms.reading.features import bags, feature_columns, feature_fields, read_features
from transforms.reading.formats import Piece
from transforms.reading.rows import ReadRows, RowReader, row_readers
from transforms.reading.rules import check_malformed, check_some_used
from transforms.reading.sources import list_files
from transforms.reading.values import mask


def entity_columns(table: Users) -> list[str | None]:
    filters = table.filters if isinstance(table, Items) else ()
    return [table.id, *_title_and_release(table), *feature_columns(table.features), *filters]


def read_entities(table: Users) -> ReadRows:
    """One row for each id, in order of first mention.

    The columns are id, title, released, released_at, `feature.<name>` and `attribute.<name>`.
    """
    title, released = _title_and_release(table)
    fixed = [("id", pa.string()), ("title", pa.string()), ("released", pa.float32())]
    fixed += [("released_at", pa.float64())]
    schema = pa.schema([*fixed, *feature_fields(table.features, "feature.")])

    def convert(reader: RowReader) -> pa.Table:
        ids = reader.ids(table.id)
        reader.unused(mask(ids.is_null()), "no id")
        titles = values.texts(reader.cells(title, lists=True)) if title else pa.nulls(len(reader))
        reader.unused(_is_total(ids, titles), "a spreadsheet's total")
        dates = attributes.release(reader, released) if released else [pa.nulls(len(reader))] * 2
        rows = pa.table(
            [ids, titles, *dates, *read_features(reader, table.features)], schema=schema
        )
        if isinstance(table, Items):
            for name, cells in attributes.read(reader, table):
                rows = rows.append_column(ATTRIBUTE + name, cells)
        return rows

    batch = _read_whole(table, entity_columns(table), convert)
    if released and batch.rows["released"].null_count == len(batch.rows):
        raise UserError(
            f"Column {released!r} of {table.path} holds no years. "
            "Point `released` at a column of years, dates or times, or leave it out."
        )
    rows = _merged(batch.rows)
    return ReadRows(
        attributes.completed(rows, table) if isinstance(table, Items) else rows, batch.set_aside
    )


def read_text_columns(table: Table, names: Sequence[str]) -> pa.Table:
    """The named columns, spelled as ids are, and null where a cell is empty."""

    def convert(reader: RowReader) -> pa.Table:
        return pa.table({name: reader.ids(name) for name in names})

    # A caller that gets no rows set aside could not account for them.
    return _read_whole(table.model_copy(update={"max_malformed": 0}), names, convert).rows


def _is_total(ids: pa.Array, titles: pa.Array) -> np.ndarray:
    total = np.zeros(len(ids), bool)
    total[-1:] = values.matches(ids[-1:], "(?i)^(grand )?totals?:?$") & mask(titles[-1:].is_null())
    return total


def _title_and_release(table: Users) -> tuple[str | None, str | None]:
    if not isinstance(table, Items):
        return None, None
    texts = [f.column or name for name, f in table.features.items() if f.type == "text"]
    return table.title or next(iter(texts), None), table.released


def _read_whole(
    table: Table, wanted: Iterable[str | None], convert: Callable[[RowReader], pa.Table]
) -> ReadRows:
    batches = [
        reader.finish(convert(reader))
        for file in list_files(table)
        for reader in row_readers(Piece(file.path), table, wanted)
    ]
    check_some_used(table, batches)
    rows = pa.concat_tables(batch.rows for batch in batches)
    set_aside = pa.concat_tables(batch.set_aside for batch in batches)
    check_malformed(table, len(rows) + len(set_aside), set_aside)
    return ReadRows(rows, set_aside)


def _merged(rows: pa.Table) -> pa.Table:
    """Rows that share an id pool their multi-hot values. Elsewhere the last value given wins."""
    encoded = rows["id"].combine_chunks().dictionary_encode()
    owners, count = encoded.indices.to_numpy(), len(encoded.dictionary)
    if count == len(rows):
        return rows.combine_chunks()
    columns: dict[str, pa.Array] = {}
    for name in rows.column_names:
        cells = rows[name].combine_chunks()
        if cells.type == pa.list_(pa.string()):
            weights = rows[f"{name}.weights"].combine_chunks().flatten().to_numpy()
            parents = owners[pc.list_parent_indices(cells).to_numpy()]
            columns[name], columns[f"{name}.weights"] = bags(
                parents, cells.flatten(), weights, count
            )
        elif name not in columns:
            given = np.flatnonzero(mask(cells.is_valid()))
            last = np.full(count, -1)
            np.maximum.at(last, owners[given], given)
            columns[name] = cells.take(pa.array(last, mask=last < 0))
    return pa.table(columns, schema=rows.schema)
