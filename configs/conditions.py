"""The row filters of a table's `where` setting."""

import re
from dataclasses import dataclass
from typing import Self

_CONDITION = re.compile(r"(.+?)(>=|<=|!=|<>|==|=|>|<| not in(?= ?[\[(])| in(?= ?[\[(]))(.+)")
_VALUE = re.compile(r"""\s*(?:"([^"]*)"|'([^']*)'|([^,"'\s=<>][^,=<>]*))\s*(?:,|$)""")
_SYNONYMS = {"=": "in", "==": "in", "!=": "not in", "<>": "not in"}


@dataclass(frozen=True)
class Condition:
    text: str
    column: str
    operator: str  # "in", "not in", ">", ">=", "<" or "<="
    values: tuple[str, ...]

    @classmethod
    def parse(cls, text: str) -> Self:
        unreadable = ValueError(
            f"cannot read {text!r}; give a list of single conditions such as "
            '`rating >= 4`, `country != "Trinidad and Tobago"` or `event in [view, buy]`'
        )
        parts = _CONDITION.fullmatch(text)
        if not parts:
            raise unreadable
        column, operator, right = (part.strip() for part in parts.groups())
        listed = operator.endswith("in")
        if listed:
            if right[-1] not in "])":
                raise unreadable
            right = right[1:-1]
        values = _VALUE.findall(right)
        if _VALUE.sub("", right) or not values or (len(values) > 1 and not listed):
            raise unreadable
        if any(re.search(r"\s(and|or)\s", bare, re.IGNORECASE) for _, _, bare in values):
            raise unreadable
        plain = tuple("".join(value).strip() for value in values)
        return cls(text, column.strip("\"'`"), _SYNONYMS.get(operator, operator), plain)
