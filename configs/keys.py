"""Every key of the schema, for the reference and for suggestions."""

from collections.abc import Iterator
from typing import Any, get_args, get_origin

from pydantic import BaseModel
from pydantic.fields import FieldInfo

ANY_NAME = "NAME"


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
