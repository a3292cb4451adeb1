"""Finds the layer that a setting names: `package.module:Class`, or `file.py:Class`."""

import pkgutil
import runpy
from collections.abc import Callable
from pathlib import Path

from configs.errors import UserError
from configs.section import fingerprint


def layer_class(name: str) -> Callable:
    place, _, attribute = name.rpartition(":")
    try:
        if place.endswith(".py"):
            return runpy.run_path(place)[attribute]
        return pkgutil.resolve_name(name)
    except (ImportError, OSError, AttributeError, KeyError, ValueError) as error:
        raise UserError(
            f"Cannot load the layer {name}: {type(error).__name__}: {error}. Name it as "
            "`file.py:Class`, beside the config, or as `package.module:Class`."
        ) from error


def source_digests(*names: str | None) -> list[str]:
    """Of the files among `names`, so that an edited layer is trained afresh."""
    paths = (Path(name.rpartition(":")[0]) for name in names if name)
    return [fingerprint(p.read_bytes()) for p in paths if p.suffix == ".py" and p.is_file()]
