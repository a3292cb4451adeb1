"""Some rows of a table, as text."""

import re
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from configs.conditions import Condition
from configs.errors import UserError
from configs.mistakes import validated
from configs.sections.tables import Table
from towerline.init.draft import Draft
from towerline.init.words import named
from transforms.reading import Piece, list_files, values
from transforms.reading.elements import lists_in, one_row_each
from transforms.reading.formats import fields_of, nested, read_cells, stored_names
from transforms.reading.formats.cells import Broken, Cells, continues, filled_down, plain
from transforms.reading.rows import RowReader
from transforms.reading.sources import partitions_of
from transforms.reading.times import DAY, TimeColumn
from transforms.reading.times.spellings import patterns_for

_FILES, _ROWS, _VECTOR_ROWS = (24, 200), 240_000, 1000
JOINT = "\x01"  # stands between the entries of a list
EARLIEST, LATEST = 7_305 * DAY, 36_525 * DAY  # 1990 and 2070
_ROLES = ("user", "item", "seed_item", "time", "session", "label", "event")


@dataclass(frozen=True)
class Sample:
    table: Table
    draft: Draft
    columns: dict[str, pa.Array]  # without those that are empty
    lists: set[str]  # the columns that hold lists
    fill_down: dict[str, tuple[str, ...]]  # what `columns` has had filled, as the setting says it

    @classmethod
    def of(cls, path: str, section: str, draft: Draft) -> Self:
        """The first rows of files that are spread over the table."""
        draft.set("path", path)
        given = {key: value for key, value in draft.given.items() if key in Table.model_fields}
        table = validated(Table, given | {"path": path}, f"--set {section}")
        try:
            columns, lists = _columns(table, _sampled_cells(table, draft))
        except UserError as error:
            raise UserError(f"{error}\n`init` takes --set {section}.NAME=VALUE.") from error
        fill_down = table.fill_down if "fill_down" in given else _on_first_lines(columns)
        for key, names in fill_down.items():
            rows = np.arange(len(next(iter(columns.values()))))
            columns = next(filled_down([Cells(columns, rows)], key, names)).columns
        sample = cls(table, draft, columns, lists, fill_down)
        if not table.columns and sample._lacks_header():
            raise UserError(
                f"{path} seems to have no header: it starts with {list(sample.columns)[:8]}. Name "
                f"its columns, as in --set '{section}.columns=[user, item, time]', and an unusual "
                f"separator, as in --set {section}.separator=::"
            )
        return sample

    def __len__(self) -> int:
        return len(next(iter(self.columns.values())))

    def free(self) -> list[str]:
        """The columns of single values that have no role yet."""
        taken = {name for role in _ROLES for name in self.draft.get_all(role)}
        return [name for name in self.columns if name not in taken | self.lists]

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

    def meets(self, condition: str) -> np.ndarray:
        cells = Cells(self.columns, np.arange(len(self)))
        reader = RowReader(self.table.path, self.table, cells, self._time_column)
        return reader.meets(Condition.parse(condition))

    def times(self, name: str, pattern: str | None = None) -> np.ndarray:
        """A column's values in microseconds, and NaN where one is no time."""
        return np.asarray(self._time_column(name, pattern).read(self.filled(name)))

    def pin_time_format(self, name: str) -> None:
        """Tomorrow's file may not settle the order of day and month, so the config does."""
        first = self.filled(name)[0].as_py()
        if not self.table.time_format and re.match(r"\d\d?[-/.]\d\d?[-/.]\d{4}", first):
            for pattern in patterns_for(first):
                if np.array_equal(self.times(name, pattern), self.times(name), equal_nan=True):
                    self.draft.set("time_format", pattern)

    def draft_fill_down(self) -> None:
        """Names those of the filled columns that the draft has come to use."""
        used = {Condition.parse(text).column for text in self.draft.get_all("where")}
        used.update(self.draft.settings().get("features", ()))
        for setting in ("user", "time", "session", "title", "released", "filters"):
            used.update(self.draft.get_all(setting))
        for key, names in self.fill_down.items():
            if needed := [name for name in names if name in used]:
                doubt = f"These stand only on the first line of each {key!r}."
                self.draft.set("fill_down", {key: needed}, doubt)

    def key_in(self, table: Self, name: str, words: str) -> tuple[float, str]:
        """The share of a column's values that a table has, and the table's column with them."""
        shares = {key: self.overlap(name, cells) for key, cells in table.columns.items()}
        fitting = [name, *named(shares, f"id {words}")]
        key = max(shares, key=lambda key: (shares[key] > 0 and key in fitting, shares[key]))
        return shares[key], key

    def by_element(self, name: str, separator: str | None) -> Self:
        """With a row for each entry of a list or basket, and only the lists that run alongside."""
        lengths = values.lengths(pc.split_pattern(self.columns[name], JOINT))
        columns = {each: cells for each, cells in self.columns.items() if each not in self.lists}
        whole = set(columns)
        for each in sorted(self.lists):
            own = values.lengths(cells := pc.split_pattern(self.columns[each], JOINT))
            if np.mean((own == lengths)[own > 0]) > 0.9:
                columns[each] = cells
        cells = one_row_each(Cells(columns, np.arange(len(self))), name, whole, separator)
        return replace(self, columns=_filled_only(cells.columns), lists=set())

    def _time_column(self, name: str, pattern: str | None = None) -> TimeColumn:
        table = self.table.model_copy(update={"time_format": pattern or self.table.time_format})
        return TimeColumn(f"Column {name!r} of {table.path}", table, lambda: [self.filled(name)])

    def _lacks_header(self) -> bool:
        names = pa.array(list(self.columns))
        numeric = values.matches(names, r"^[-\d][\d.:/ T-]*$|::").mean() >= 0.5
        recurring = [pc.index(cells, name).as_py() for name, cells in self.columns.items()]
        # Joining files repeats a header, but as one row.
        return bool(numeric or (max(recurring) >= 0 and len(set(recurring)) > 1))


def sampled_paths(table: Table, size: int = 0) -> list[str]:
    """Files that are spread over the table: some, or as many as have this size in bytes."""
    found = list_files(table)
    fitting = size * len(found) // sum(file.size for file in found)
    return [file.path for file in found[:: int(np.ceil(len(found) / np.clip(fitting, *_FILES)))]]


def _first_cells(table: Table) -> list[Cells]:
    """The first batch of each sampled file, with the columns that all of them have."""
    headers = {path: names for path in sampled_paths(table) if (names := stored_names(path, table))}
    if not headers:
        return []
    path, header = next(iter(headers.items()))
    folders = partitions_of(path).keys() - partitions_of(f"{table.path}/").keys()
    everywhere = set.intersection(*({*map(plain, other)} for other in headers.values()))
    names = [n for n in header if header.count(n) == 1 and plain(n) in everywhere - {""}]
    names = [" ".join(name.split()) for name in [*names, *sorted(folders)]]
    firsts = (next(read_cells(Piece(path), table, names), None) for path in headers)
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
        parts = [cells.columns[name][: _ROWS // len(batches)] for cells in batches]
        fields = _unnested(name, pa.concat_arrays(map(_as_text, parts)), table.path)
        lists |= {field for field in fields if any(map(values.is_list, [fields[field], *parts]))}
        columns.update({field: _as_text(cells) for field, cells in fields.items()})
    if not (columns := _filled_only(columns)):
        raise UserError(f"{table.path} has no rows. Export it again, or check the path.")
    return columns, lists & columns.keys()


def _on_first_lines(columns: dict[str, pa.Array]) -> dict[str, tuple[str, ...]]:
    """The column that an order's or a product's lines share, and those filled only on its first."""
    is_filled = {name: values.mask(cells.is_valid()) for name, cells in columns.items()}
    for key, cells in columns.items():
        is_later = continues(cells)
        is_first = is_filled[key] & ~is_later
        names = tuple(name for name in columns if not (is_filled[name] & is_later).any())
        is_grouped = is_later.sum() >= 2 and is_first.sum() >= 3
        if is_grouped and any(is_filled[name][is_first].mean() > 0.9 for name in names):
            return {key: names}
    return {}


def _unnested(name: str, cells: pa.Array, path: str) -> dict[str, pa.Array]:
    """The fields of a column of JSON records, the lists of a column of lists, or the column."""
    filled = cells.drop_null()
    bracketed = len(filled) and values.matches(filled, r"(?s)^[\[{].*[\]}]$").mean() > 0.9
    if bracketed and (fields := fields_of(name, filled, path)):
        return {field: nested.field(cells, pointer) for field, pointer in fields.items()}
    lists = lists_in(cells) if bracketed else None
    return {name: cells if lists is None else lists}


def _as_text(cells: pa.Array) -> pa.Array:
    if not values.is_list(cells):
        return values.texts(cells)
    spelled = cells[:_VECTOR_ROWS] if pa.types.is_floating(cells.type.value_type) else cells
    entries = values.regrouped(values.texts(spelled.flatten()).fill_null(""), spelled)
    joined = values.texts(pc.binary_join(entries, JOINT))
    return pa.concat_arrays([joined, pa.nulls(len(cells) - len(joined), pa.string())])


def _filled_only(columns: dict[str, pa.Array]) -> dict[str, pa.Array]:
    texts = {name: values.texts(cells) for name, cells in columns.items()}
    return {n: cells for n, cells in texts.items() if values.matches(cells, f"[^{JOINT}]").any()}
