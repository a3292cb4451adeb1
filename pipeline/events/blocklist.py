"""The users who were erased. Raw files may still name them, so every read leaves them out."""

import re
from collections.abc import Sequence
from dataclasses import replace
from itertools import compress
from typing import Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from configs.conditions import Condition
from transforms.arrays import whole
from transforms.hashing import hash_column
from transforms.reading.formats.cells import plain
from transforms.reading.values import matches
from transforms.storage import files
from transforms.storage.events import Withdrawal
from transforms.storage.records import Record

# Between the cells of a row that could not be read: with and without what an id itself may hold.
_BETWEEN_CELLS = (r'\s*([,;|\t"]|::)\s*', r"""[\s,;|:="'{}\[\]]+|\.0\b""")
_SMALL_NUMBER = r"^\d{1,4}$"


class Blocklist(Record):
    hashes: list[int] = []
    """Of the ids, which are not kept."""

    @staticmethod
    def path(output: str) -> str:
        return files.join(output, "erased.json")

    @classmethod
    def of(cls, output: str) -> Self:
        return cls.latest(output) or cls()

    def holds(self, users: pa.Array | pa.ChunkedArray) -> np.ndarray:
        if not self.hashes:
            return np.zeros(len(users), bool)
        return np.isin(hash_column(users), np.array(self.hashes, np.uint64))

    def scrubbed(self, set_aside: pa.Table) -> pa.Table:
        """Rows that were set aside, without the text of those that are or may be theirs."""
        if not self.hashes:
            return set_aside
        theirs = self.holds(set_aside["user"])
        has_user = set_aside["user"].is_valid().to_numpy()
        for pattern in _BETWEEN_CELLS:
            cells = pc.split_pattern_regex(whole(set_aside["text"]), pattern)
            naming = self.holds(cells.flatten())
            rows = pc.list_parent_indices(cells).to_numpy()[naming]
            # Another's row may have its columns swapped, but a small number there is just a number.
            is_number = matches(cells.flatten().filter(naming), _SMALL_NUMBER)
            theirs[rows[~(has_user[rows] & is_number)]] = True
        for name, blank in (("text", "(erased)"), ("user", None)):
            column = pc.if_else(theirs, blank, set_aside[name])
            set_aside = set_aside.set_column(set_aside.column_names.index(name), name, column)
        return set_aside

    def scrubbed_rule(self, withdrawal: Withdrawal, user_columns: Sequence[str]) -> Withdrawal:
        """A withdrawal whose conditions name no erased user."""
        where = []
        for text in withdrawal.where:
            condition = Condition.parse(text)
            if plain(condition.column) in map(plain, user_columns):
                for value in compress(condition.values, self.holds(pa.array(condition.values))):
                    as_value = rf"(?<=[\s=,\[(\"']){re.escape(value)}(?=$|[\s,\])\"'])"
                    text = re.sub(as_value, "erased", text)
            where.append(text)
        return replace(withdrawal, where=tuple(where))
