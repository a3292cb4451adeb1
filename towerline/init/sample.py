"""Some rows of a table, and what its columns' names suggest."""

import re
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Self

import pyarrow as pa
import pyarrow.compute as pc
from pydantic import ValidationError

from configs.errors import UserError
from configs.mistakes import describe
from configs.tables import Table
from towerline.init.draft import Draft
from transforms.reading import Piece, list_files, values
from transforms.reading.formats import read_cells, stored_names
from transforms.reading.formats.cells import plain
from transforms.reading.sources import partitions_of

FILES, ROWS = 24, 240_000
_SUFFIXES = {"id", "ids", "no", "nr", "number", "code", "key", "uuid", "idx", "hash"}


def words_of(name: str) -> list[str]:
    """`CustomerID` and `customer_id` are both [customer, id]."""
    spaced = re.sub(r"(?<=[a-z])(?=[A-Z])|(?<=[a-z]{3})(?<!pa)(?<!val)(?=id$)", " ", name)
    return re.findall(r"[^\W_]+", spaced.lower())


def names_an_id(name: str) -> bool:
    return bool(_SUFFIXES & set(words_of(name)[-1:]))


@dataclass(frozen=True)
class Sample:
    table: Table
    draft: Draft
    columns: dict[str, pa.Array]  # As text, without the columns that are empty.
    lists: set[str]  # The columns that the file stores as lists.

    @classmethod
    def of(cls, path: str, section: str, draft: Draft) -> Self:
        """The first rows of files that are spread over the table."""
        given = {key: value for key, value in draft.given.items() if key in Table.model_fields}
        try:
            table = Table.model_validate(given | {"path": path})
        except ValidationError as error:
            raise UserError(describe(error, Table, f"--set {section}")) from None
        try:
            sample = cls(table, draft, *_read(table))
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

    def named(self, synonyms: str, among: Iterable[str] | None = None) -> list[str]:
        """The columns called one of these, with or without a suffix such as id. Best first."""
        order = synonyms.split()
        ranks = {}
        for name in self.columns if among is None else among:
            words = words_of(name)
            stem = "_".join(words[:-1] if names_an_id(name) and len(words) > 1 else words)
            if stem in order:
                ranks[name] = (order.index(stem), not names_an_id(name))
        return sorted(ranks, key=ranks.__getitem__)

    def distinct(self, name: str) -> int:
        return pc.count_distinct(self.columns[name]).as_py()

    def filled(self, name: str) -> pa.Array:
        return self.columns[name].drop_null()

    def overlap(self, name: str, other: pa.Array) -> float:
        """The share of a column's distinct ids that are among `other`."""
        own = values.ids(self.filled(name).unique()).values
        return float(values.mask(pc.is_in(own, values.ids(other).values)).mean())

    def _lacks_header(self) -> bool:
        names = pa.array(list(self.columns))
        numeric = values.matches(names, r"^[-\d][\d.:/ T-]*$|::").mean() >= 0.5
        recurring = [pc.index(cells, name).as_py() for name, cells in self.columns.items()]
        # Joining files repeats a header, but as one row.
        return bool(numeric or (max(recurring) >= 0 and len(set(recurring)) > 1))


def _read(table: Table) -> tuple[dict[str, pa.Array], set[str]]:
    found = list_files(table)
    paths = [file.path for file in found[:: -(-len(found) // FILES)]]
    headers = {path: names for path in paths if (names := stored_names(path, table))}
    chunks: dict[str, list[pa.Array]] = {}
    lists = set()
    for path, header in list(headers.items())[:1]:
        folders = partitions_of(path).keys() - partitions_of(f"{table.path}/").keys()
        names = [name for name in header if name.strip() and header.count(name) == 1]
        everywhere = [{plain(name) for name in other} for other in headers.values()]
        names = [name for name in names if all(plain(name) in other for other in everywhere)]
        chunks = {name.strip(): [] for name in [*names, *sorted(folders)]}
    for path in headers:
        for cells in read_cells(Piece(path), table, chunks):
            for name, column in cells.columns.items():
                if values.is_list(column):
                    lists.add(name)
                chunks[name].append(values.texts(column[: ROWS // len(headers)]))
            break
    columns = {name: pa.concat_arrays(parts) for name, parts in chunks.items() if parts}
    columns = {name: cells for name, cells in columns.items() if cells.null_count < len(cells)}
    if not columns:
        raise UserError(f"{table.path} has no rows. Export it again, or check the path.")
    return columns, lists
