"""pydantic's validation errors, reworded to name the key and the mend."""

from collections.abc import Callable
from difflib import get_close_matches
from typing import TypeVar

from pydantic import BaseModel, ValidationError
from pydantic_core import ErrorDetails

from configs.errors import UserError
from configs.section import ANY_NAME, keys

MAX_SHOWN = 8
Schema = TypeVar("Schema", bound=BaseModel)


def validated(
    schema: type[Schema], settings: dict, source: str, in_full: Callable[[str], str] | None = None
) -> Schema:
    """Errors call the settings `source`. Each path among them goes through `in_full`."""
    try:
        return schema.model_validate(settings, context=in_full)
    except ValidationError as error:
        raise UserError(describe(error, schema, source)) from None


def describe(error: ValidationError, schema: type[BaseModel], source: str) -> str:
    known = [path for path, _ in keys(schema)]
    details = error.errors()
    # A misspelt required key is both unknown and missing, but it is one mistake.
    misspelt = {
        _nearest_sibling(detail, known) for detail in details if detail["type"] == "extra_forbidden"
    }
    lines = [
        _line(detail, known)
        for detail in details[:100]
        if not (detail["type"] == "missing" and _dotted(detail) in misspelt)
    ]
    if len(lines) == 1:
        return f"{source}: {lines[0]}"
    return "\n  ".join([f"{source}:", *lines[:MAX_SHOWN]])


def _line(detail: ErrorDetails, known: list[tuple[str, ...]]) -> str:
    key, given = _dotted(detail), detail["input"]
    got = f", got {given[:60]!r}" if isinstance(given, str) else ""
    match detail["type"]:
        case "extra_forbidden":
            return f"unknown key `{key}`. {_suggestion(detail, known)}"
        case "missing":
            return f"`{key}` is missing. Add it."
        case "model_type":
            names = ", ".join(_children(detail["loc"], known)[:6])
            return f"`{key}` should hold keys such as {names}{got}."
        case "value_error":
            reason = str(detail["ctx"]["error"])
            return f"`{key}`: {reason}" if key else reason
    return f"`{key}` {detail['msg'].removeprefix('Input ')}{got}."


def _suggestion(detail: ErrorDetails, known: list[tuple[str, ...]]) -> str:
    name = str(detail["loc"][-1])
    elsewhere = [".".join(path) for path in known if path[-1] == name]
    sibling = _nearest_sibling(detail, known, cutoff=0.8 if elsewhere else 0.6)
    if guesses := [sibling] if sibling else elsewhere:
        return f"Did you mean {' or '.join(f'`{guess}`' for guess in guesses[:3])}?"
    return f"The keys here are {', '.join(_children(detail['loc'][:-1], known))}."


def _nearest_sibling(
    detail: ErrorDetails, known: list[tuple[str, ...]], cutoff: float = 0.6
) -> str | None:
    *parent, name = detail["loc"]
    near = get_close_matches(str(name).lower(), _children(tuple(parent), known), 1, cutoff)
    return ".".join([*map(str, parent), near[0]]) if near else None


def _children(parent: tuple[int | str, ...], known: list[tuple[str, ...]]) -> list[str]:
    names = [part for part in parent if isinstance(part, str)]
    return [
        path[-1]
        for path in known
        if len(path) == len(names) + 1
        and all(ours in (theirs, ANY_NAME) for ours, theirs in zip(path, names, strict=False))
    ]


def _dotted(detail: ErrorDetails) -> str:
    return ".".join(map(str, detail["loc"]))
