"""The conditions of a table's `where` setting, and of a request's `require`."""

import re
from dataclasses import dataclass
from typing import Self

MAX_CONDITIONS = 64
"""The most conditions that one row of a request may hold."""

# The served model reads conditions with these same patterns, so they keep to what RE2 takes.
SIGNS = ">=|<=|!=|<>|==|=|>|<"
BARE = r"""[^,"'\s=<>][^,=<>]*"""
VALUE = rf"""\s*(?:"([^"]*)"|'([^']*)'|({BARE}))\s*(?:,|$)"""
CONNECTIVE = r"\s(and|or)\s"
SYNONYMS = {"=": "in", "==": "in", "!=": "not in", "<>": "not in"}

_CONDITION = re.compile(rf"(.+?)({SIGNS}| not in(?= ?[\[(])| in(?= ?[\[(]))(.+)")
_VALUE = re.compile(VALUE)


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
        if any(re.search(CONNECTIVE, bare, re.IGNORECASE) for _, _, bare in values):
            raise unreadable
        plain = tuple("".join(value).strip() for value in values)
        return cls(text, column.strip("\"'`"), SYNONYMS.get(operator, operator), plain)
