"""What every part of the config shares."""

import hashlib
from collections.abc import Mapping

from pydantic import BaseModel, ConfigDict


class Section(BaseModel):
    """Frozen and closed to unknown keys. A field's docstring is its entry in the reference."""

    model_config = ConfigDict(extra="forbid", frozen=True, use_attribute_docstrings=True)


def fingerprint(*parts: object) -> str:
    """A short digest of settings and plain values, by which a stage knows its output is stale."""
    plain = [part.model_dump() if isinstance(part, BaseModel) else part for part in parts]
    return hashlib.sha256(repr(plain).encode()).hexdigest()[:16]


def changed_keys(then: Mapping[str, str], now: Mapping[str, str]) -> list[str]:
    """The inputs whose fingerprints differ, or that only one side has. Every stage compares so."""
    return [key for key in {**then, **now} if then.get(key) != now.get(key)]
