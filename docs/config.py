"""Prints docs/config.md, the config reference, from the schema. `make docs` runs this."""

import json
from itertools import groupby
from typing import Annotated, Any, Literal, get_args, get_origin

from pydantic import BaseModel
from pydantic.fields import FieldInfo

from configs.config import Config
from configs.loading import MAX_BYTES
from configs.section import keys

INTRODUCTION = f"""\
# Config reference

<!-- Generated from the schema in configs/ by `make docs`. -->

A config is one YAML file of at most {MAX_BYTES:,} bytes. Only the data needs describing:

```yaml
log: {{path: events/*.csv.gz, user: user_id, item: item_id, time: timestamp}}
output: runs/shop
```

- `--set a.b=value` overrides any key, and may be repeated. Lists and mappings are YAML, as in
  `--set 'evaluate.k=[10, 100]'`, and `--set items=null` removes a section.
- Relative paths start at the config's folder, also when they come from `--set`.
- Values stay as typed: a column may be called `no`, and `010` keeps its zero.
- An unknown key, or one given twice, is an error. `NAME` stands for a name of your choice.
"""
_PLAIN = {str: "text", int: "integer", float: "number", bool: "true or false"}
_BOUNDS = {"ge": "≥", "gt": ">", "le": "≤", "lt": "<"}


def reference() -> str:
    def heading(entry: tuple[tuple[str, ...], FieldInfo]) -> str:
        path, field = entry
        return path[0] if len(path) > 1 or _kind(field.annotation) == "section" else "Top level"

    lines = [INTRODUCTION]
    entries = sorted(keys(Config), key=lambda entry: heading(entry) != "Top level")
    for title, group in groupby(entries, heading):
        rows = list(group)
        lines.append(f"## {title}\n")
        if rows[0][0] == (title,):
            lines.append(f"{_meaning(rows.pop(0)[1])}\n")
        lines += ["| Key | Value | Default | Meaning |", "|---|---|---|---|"]
        lines += [*(_row(path, field) for path, field in rows), ""]
    return "\n".join(lines)


def _row(path: tuple[str, ...], field: FieldInfo) -> str:
    bounds = [
        f"{sign} {getattr(rule, name):,}"
        for rule in field.metadata
        for name, sign in _BOUNDS.items()
        if hasattr(rule, name)
    ]
    kind = ", ".join([_kind(field.annotation), *bounds])
    cells = [f"`{'.'.join(path)}`", kind, _default(field), _meaning(field)]
    return "| " + " | ".join(cell.replace("|", "\\|") for cell in cells) + " |"


def _kind(kind: Any) -> str:
    origin, inner = get_origin(kind), get_args(kind)
    if origin is Literal:
        return ", ".join(f"`{value}`" for value in inner)
    if origin is Annotated:
        return _kind(inner[0])
    if origin is dict:
        return "mapping"
    if origin in (list, tuple):
        return f"list of {_kind(inner[0])}"
    if inner:
        return " or ".join(_kind(option) for option in inner if option is not type(None))
    return "section" if issubclass(kind, BaseModel) else _PLAIN.get(kind, kind.__name__)


def _default(field: FieldInfo) -> str:
    if field.is_required():
        return "required"
    value = field.get_default(call_default_factory=True)
    if isinstance(value, BaseModel) or value in (None, "", {}, ()):
        return ""
    return f"`{value if isinstance(value, str) else json.dumps(value)}`"


def _meaning(field: FieldInfo) -> str:
    return " ".join((field.description or "").split())


if __name__ == "__main__":
    print(reference(), end="")
