"""What every part of the config shares."""

import hashlib
from collections.abc import Iterator, Mapping
from typing import Any, get_args, get_origin

from pydantic import BaseModel, ConfigDict, ValidationInfo, field_validator
from pydantic.fields import FieldInfo

ANY_NAME = "NAME"


class Section(BaseModel):
    """Frozen and closed to unknown keys. A field's docstring is its entry in the reference."""

    model_config = ConfigDict(extra="forbid", frozen=True, use_attribute_docstrings=True)

    @field_validator("path", "output", "labels", check_fields=False)
    @classmethod
    def _in_full(cls, path: str | None, info: ValidationInfo) -> str | None:
        """The loader's context is a function that makes a path absolute."""
        return info.context(path) if info.context and path is not None else path


def is_unset(value: object) -> bool:
    """Keys newer than format 1 are dumped only when set, so that stored fingerprints still hold."""
    return value is None


def fingerprint(*parts: object) -> str:
    """A short digest of settings and plain values, by which a stage knows its output is stale."""
    plain = [part.model_dump() if isinstance(part, BaseModel) else part for part in parts]
    return hashlib.sha256(repr(plain).encode()).hexdigest()[:16]


def changed_keys(then: Mapping[str, str], now: Mapping[str, str]) -> list[str]:
    """The inputs whose fingerprints differ, or that only one side has. Every stage compares so."""
    return [key for key in {**then, **now} if then.get(key) != now.get(key)]


def keys(
    section: type[BaseModel], prefix: tuple[str, ...] = ()
) -> Iterator[tuple[tuple[str, ...], FieldInfo]]:
    """Each key's path and field, parents first. `ANY_NAME` stands for a name the user picks."""
    for name, field in section.model_fields.items():
        path = (*prefix, field.alias or name)
        yield path, field
        for inner_path, inner in _sections(field.annotation, path):
            yield from keys(inner, inner_path)


def _sections(kind: Any, path: tuple[str, ...]) -> Iterator[tuple[tuple[str, ...], Any]]:
    if isinstance(kind, type) and issubclass(kind, BaseModel):
        yield path, kind
    for inner in get_args(kind):
        yield from _sections(inner, (*path, ANY_NAME) if get_origin(kind) is dict else path)
