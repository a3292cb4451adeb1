"""From a YAML file and `--set` overrides to a validated config with absolute paths."""

import os
import posixpath
from collections.abc import Iterable, Mapping
from functools import partial
from typing import Any, BinaryIO

from configs import yaml_text
from configs.config import Config
from configs.errors import UserError
from configs.mistakes import validated

MAX_BYTES = 256_000
TABLES = ("log", "items", "users")
ConfigLike = Config | str | os.PathLike[str] | Mapping[str, Any]
"""A config, the path of one, or a dict with its keys."""


def load(config: ConfigLike, overrides: Iterable[str] = ()) -> Config:
    """Reads and checks a config.

    Args:
        config: A YAML file, a dict with the same keys, or a `Config`. Relative paths start at the
            file's folder, or else at the working folder. In a dict, a table's `path` may be a
            frame.
        overrides: Settings of the form `a.b=value`.

    Example:
        >>> towerline.load("config.yaml", ["model.dimensions=64"])
    """
    if isinstance(config, Config):
        if not overrides:
            return config
        config = config.model_dump(exclude_unset=True, by_alias=True)
    if isinstance(config, Mapping):
        settings, name, folder = _plain(config), "The config", ""
    else:
        name = os.fspath(config)
        settings, folder = yaml_text.parse(_read(name), name), os.path.dirname(absolute(name))
    if not isinstance(settings, dict):
        raise UserError(
            f"{name} is not a config: expected keys such as `log:` and `output:`. "
            "`towerline init LOG` proposes one."
        )
    for override in overrides:
        settings = overridden(settings, override)
    for table in TABLES if isinstance(config, Mapping) else ():
        section = settings.get(table)
        if isinstance(section, dict) and not isinstance(section.get("path"), str):
            section["path"] = frame_path(absolute(str(settings.get("output"))), table)
    return validated(Config, settings, name, partial(absolute, folder=folder))


def frame_path(output: str, table: str) -> str:
    """Where a frame is saved. That is outside `output`, as a user's raw files are."""
    return f"{output}-frames/{table}.parquet"


def _plain(settings: Any) -> Any:
    """A copy in which mappings are dicts and paths are text."""
    if isinstance(settings, Mapping):
        return {key: _plain(value) for key, value in settings.items()}
    return os.fspath(settings) if isinstance(settings, os.PathLike) else settings


def absolute(path: str | os.PathLike[str], folder: str = "") -> str:
    """A path or URL in full. A relative one starts at `folder`, or at the working folder."""
    path = os.path.expanduser(path)
    if "://" in path:
        return path.rstrip("/")
    if "://" in folder and not os.path.isabs(path):
        scheme, _, rest = folder.partition("://")
        return f"{scheme}://{posixpath.normpath(posixpath.join(rest, path))}"
    return os.path.abspath(os.path.join(folder, path))


def _open(path: str) -> BinaryIO:
    if "://" not in path:
        return open(path, "rb")
    # Beam takes over a second to import, which a mistake in a local config should not wait for.
    from apache_beam.io.filesystems import FileSystems

    return FileSystems.open(path)


def _read(path: str) -> str:
    try:
        with _open(path) as file:
            content = file.read(MAX_BYTES + 1)
    except (OSError, ValueError) as error:
        raise UserError(
            f"Cannot read the config {path}: {getattr(error, 'strerror', None) or error}. "
            "Give the path of a YAML file; `towerline init LOG` proposes one."
        ) from None
    if len(content) > MAX_BYTES:
        raise UserError(
            f"{path} is larger than a config may be ({MAX_BYTES:,} bytes). "
            "If it is your log, `towerline init LOG` proposes a config for it."
        )
    try:
        return content.decode("utf-8-sig")
    except UnicodeDecodeError:
        raise UserError(f"{path} is not UTF-8 text. A config is a YAML file in UTF-8.") from None


def overridden(settings: dict[str, Any], override: str) -> dict[str, Any]:
    """A copy of raw settings with one `a.b=value` applied."""
    key, equals, text = override.partition("=")
    keys = key.strip().split(".")
    if not equals or not all(keys):
        raise UserError(f"--set {override}: expected key=value, such as --set index.k=50.")
    # Plain values skip YAML, in which `*.csv`, `%d/%m/%Y` and `|` would all need quotes.
    structured = text.startswith(("[", "{", '"', "'")) or text in ("", "null")
    return _assigned(settings, keys, yaml_text.parse(text, f"--set {key}") if structured else text)


def _assigned(settings: Any, keys: list[str], value: Any) -> Any:
    """A copy with one value replaced: a YAML alias may share the original with another key."""
    if not keys:
        return value
    section = settings if isinstance(settings, dict) else {}
    return section | {keys[0]: _assigned(section.get(keys[0]), keys[1:], value)}
