"""What every part of the config shares."""

import hashlib

from pydantic import BaseModel, ConfigDict


class Section(BaseModel):
    """Frozen and closed to unknown keys. A field's docstring is its entry in the reference."""

    model_config = ConfigDict(extra="forbid", frozen=True, use_attribute_docstrings=True)


def fingerprint(*parts: object) -> str:
    """A short digest of settings and plain values, by which a stage knows its output is stale."""
    plain = [part.model_dump() if isinstance(part, BaseModel) else part for part in parts]
    return hashlib.sha256(repr(plain).encode()).hexdigest()[:16]
