"""A config in the making: settings, each with what was unsure about it."""

import re
from collections.abc import Iterator
from typing import Any

import yaml


class Draft:
    """What the user has given outranks what is proposed."""

    def __init__(self, given: dict[str, Any]) -> None:
        self.given = given
        self._settings: dict[str, Any] = {}
        self._doubts: dict[str, str] = {}
        self._offers: dict[str, str] = {}

    def get(self, key: str) -> Any:
        return self.given.get(key, self._settings.get(key))

    def get_all(self, key: str) -> list[Any]:
        """A setting that is one value or several, as a list."""
        value = self.get(key)
        return [value] if isinstance(value, str) else list(value or ())

    def set(self, key: str, value: Any, doubt: str = "", even_if_given: bool = False) -> None:
        self._settings[key] = self.given.get(key, value)
        if doubt and (even_if_given or key not in self.given):
            self._doubts[key] = f"{self._doubts.get(key, '')} {doubt}".strip()

    def extend(self, key: str, entry: str, doubt: str) -> None:
        self.set(key, [*self.get_all(key), entry], doubt)

    def offer(self, key: str, value: Any, effect: str) -> None:
        """A line that is commented out."""
        if key not in self.given:
            self._offers[key] = f"# {_line(key, value)}  # {effect}"

    def settings(self) -> dict[str, Any]:
        return {
            key: value.settings() if isinstance(value, Draft) else value
            for key, value in (self.given | self._settings).items()
            if value is not None
        }

    def section(self, key: str) -> "Draft":
        given = self.given.get(key)
        self._settings[key] = Draft(given if isinstance(given, dict) else {})
        return self._settings[key]

    def doubts(self) -> Iterator[str]:
        for key, value in self._settings.items():
            if isinstance(value, Draft):
                yield from (f"{key}.{doubt}" for doubt in value.doubts())
            elif key in self._doubts:
                yield f"{_line(key, value)}. {self._doubts[key]}"

    def lines(self) -> Iterator[str]:
        for key, value in (self._settings | self.given | self._settings).items():
            if isinstance(value, Draft):
                yield f"{key}:"
                yield from (f"  {line}" for line in value.lines())
            elif key in self._doubts:
                yield f"{_line(key, value)}  # {self._doubts[key]}"
            elif value is not None:
                yield _line(key, value)
        yield from self._offers.values()


def _line(key: str, value: Any) -> str:
    """Quoting escapes any line break, so that no column's name can end a comment."""
    style = '"' if re.search(r"\\(n|x85|u202[89])", repr([key, value])) else None
    options: dict = {"default_flow_style": True, "allow_unicode": True, "sort_keys": False}
    return yaml.safe_dump({key: value}, default_style=style, width=10**9, **options).strip()[1:-1]
