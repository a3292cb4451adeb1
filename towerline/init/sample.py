"""Some rows of a table, as text."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pydantic import ValidationError

from configs.errors import UserError
from configs.mistakes import describe
from configs.sections.tables import Table
from towerline.init.draft import Draft
from transforms.reading import Piece, list_files, values
from transforms.reading.elements import lists_in, one_row_each
from transforms.reading.formats import fields_of, nested, read_cells, stored_names
from transforms.reading.formats.cells import Broken, Cells, plain
from transforms.reading.sources import partitions_of

FILES, ROWS = 24, 240_000
JOINT = "\x01"  # stands between the entries of a list
_VECTOR_ROWS = 1000


@dataclass(frozen=True)
class Sample:
    table: Table
    draft: Draft
    columns: dict[str, pa.Array]  # without those that are empty
    lists: set[str]  # the columns that hold lists

    @classmethod
    def of(cls, path: str, section: str, draft: Draft) -> Self:
        """The first rows of files that are spread over the table."""
        given = {key: value for key, value in draft.given.items() if key in Table.model_fields}
        try:
            table = Table.model_validate(given | {"path": path})
        except ValidationError as error:
            raise UserError(describe(error, Table, f"--set {section}")) from None
        try:
            sample = cls(table, draft, *_columns(table, _sampled_cells(table, draft)))
        except UserError as error:
            raise UserError(
                f"{error}\n`init` takes a setting as --set {section}.NAME=VALUE."
            ) from error
        if not table.columns and sample._lacks_header():
            raise UserError(
                f"{path} seems to have no header: it starts with {list(sample.columns)[:8]}. Name "
                f"its columns, as in --set '{section}.columns=[user, item, time]', and an unusual "
                f"separator, as in --set {section}.separator=::"
            )
        return sample

    def __len__(self) -> int:
        return len(next(iter(self.columns.values())))

    def filled(self, name: str) -> pa.Array:
        """A column's values, or the entries of its lists."""
        cells = self.columns[name].drop_null()
        if name in self.lists:
            cells = values.texts(pc.split_pattern(cells, JOINT).flatten()).drop_null()
        return cells

    def distinct(self, name: str) -> int:
        return pc.count_distinct(self.filled(name)).as_py()

    def share(self, name: str, pattern: str) -> float:
        """The share of a column's values that match a pattern."""
        return float(values.matches(self.filled(name)[:10_000], pattern).mean())

    def overlap(self, name: str, other: pa.Array) -> float:
        """The share of a column's values that are, as ids, among `other`."""
        own = values.ids(self.filled(name)).values
        return float(values.mask(pc.is_in(own, values.ids(other).values)).mean())

    def by_element(self, name: str) -> Self:
        """With a row for each entry of a list column, and only the lists that run alongside."""
        lists = {each: pc.split_pattern(self.columns[each], JOINT) for each in self.lists}
        lengths = values.lengths(lists[name])
        alongside = {
            each: cells
            for each, cells in lists.items()
            if np.mean((values.lengths(cells) == lengths)[values.lengths(cells) > 0]) > 0.9
        }
        kept = {n: c for n, c in self.columns.items() if n in alongside or n not in lists}
        whole = kept.keys() - alongside.keys()
        cells = one_row_each(Cells(kept | alongside, np.arange(len(self))), name, whole)
        return replace(self, columns=_filled_only(cells.columns), lists=set())

    def _lacks_header(self) -> bool:
        names = pa.array(list(self.columns))
        numeric = values.matches(names, r"^[-\d][\d.:/ T-]*$|::").mean() >= 0.5
        recurring = [pc.index(cells, name).as_py() for name, cells in self.columns.items()]
        # Joining files repeats a header, but as one row.
        return bool(numeric or (max(recurring) >= 0 and len(set(recurring)) > 1))


def sampled_paths(table: Table) -> list[str]:
    found = list_files(table)
    return [file.path for file in found[:: -(-len(found) // FILES)]]


def _first_cells(table: Table) -> list[Cells]:
    """The first batch of each sampled file, with the columns that all of them have."""
    headers = {path: names for path in sampled_paths(table) if (names := stored_names(path, table))}
    if not headers:
        return []
    path, header = next(iter(headers.items()))
    folders = partitions_of(path).keys() - partitions_of(f"{table.path}/").keys()
    everywhere = set.intersection(*({*map(plain, other)} for other in headers.values()))
    names = [n.strip() for n in header if header.count(n) == 1 and plain(n) in everywhere - {""}]
    firsts = (next(read_cells(Piece(p), table, [*names, *sorted(folders)]), None) for p in headers)
    return [cells for cells in firsts if cells]


def _sampled_cells(table: Table, draft: Draft) -> list[Cells]:
    """Where quotes break rows that are whole without them, they are plain text."""
    batches = _first_cells(table)
    if "quote" in draft.given or not any("quote" in row.reason for row in _broken(batches)):
        return batches
    others = _first_cells(table.model_copy(update={"quote": ""}))
    quoted = [
        values.matches(column, r'^".*"$').mean() > 0.2 or name.startswith('"')
        for cells in others
        for name, column in cells.columns.items()
        if len(column) and pa.types.is_string(column.type)
    ]
    if _broken(others) or any(quoted):
        return batches
    draft.set("quote", "", "Some quotes never close, so all are taken as plain text.")
    return others


def _broken(batches: list[Cells]) -> list[Broken]:
    return [row for cells in batches for row in cells.broken if row.text.strip()]


def _columns(table: Table, batches: list[Cells]) -> tuple[dict[str, pa.Array], set[str]]:
    broken, rows = _broken(batches), sum(len(cells.rows) for cells in batches)
    if len(broken) > rows:
        raise UserError(
            f"{len(broken):,} of {len(broken) + rows:,} rows read from {table.path} are malformed. "
            f"Row {broken[0].row} has this fault: {broken[0].reason}: {broken[0].text[:200]!r}"
        )
    columns, lists = {}, set()
    for name in batches[0].columns if batches else ():
        parts = [cells.columns[name][: ROWS // len(batches)] for cells in batches]
        if any(map(values.is_list, parts)):
            lists.add(name)
        for field, cells in _unnested(name, pa.concat_arrays(map(_as_text, parts)), table.path):
            if values.is_list(cells):
                lists.add(field)
            columns[field] = _as_text(cells)
    columns = _filled_only(columns)
    if not columns:
        raise UserError(f"{table.path} has no rows. Export it again, or check the path.")
    return columns, lists & columns.keys()


def _unnested(name: str, cells: pa.Array, path: str) -> Iterator[tuple[str, pa.Array]]:
    """The fields of a column of JSON records, the lists of a column of lists, or the column."""
    filled = cells.drop_null()
    bracketed = len(filled) and values.matches(filled, r"(?s)^[\[{].*[\]}]$").mean() > 0.9
    if bracketed and (fields := fields_of(name, filled, path)):
        yield from ((field, nested.field(cells, pointer)) for field, pointer in fields.items())
    elif bracketed and (lists := lists_in(cells)) is not None:
        yield name, lists
    else:
        yield name, cells


def _as_text(cells: pa.Array) -> pa.Array:
    if not values.is_list(cells):
        return values.texts(cells)
    spelled = cells[:_VECTOR_ROWS] if pa.types.is_floating(cells.type.value_type) else cells
    splits = np.r_[0, np.cumsum(values.lengths(spelled))].astype(np.int32)
    entries = pa.ListArray.from_arrays(splits, values.texts(spelled.flatten()).fill_null(""))
    joined = values.texts(pc.binary_join(entries, JOINT))
    return pa.concat_arrays([joined, pa.nulls(len(cells) - len(joined), pa.string())])


def _filled_only(columns: dict[str, pa.Array]) -> dict[str, pa.Array]:
    texts = {name: values.texts(cells) for name, cells in columns.items()}
    return {
        name: cells for name, cells in texts.items() if values.matches(cells, f"[^{JOINT}]").any()
    }
