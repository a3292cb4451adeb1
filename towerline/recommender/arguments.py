"""A caller's Python values as the model's inputs. Ids are spelled as the reader spells them."""

from collections.abc import Iterable, Mapping, Sequence, Set
from decimal import Decimal
from numbers import Integral, Real
from typing import Any
from uuid import UUID

import numpy as np
import pandas as pd
import pyarrow as pa

from configs.errors import UserError
from configs.sections.serving import MAX_WIDTH
from transforms.reading import values
from transforms.storage.manifest import Manifest
from transforms.version import Inputs, Past, Version

Id = str | bytes | int | float | UUID
"""Any spelling of an id: `5`, `5.0`, `"5"` and `b"5"` are the same."""
Value = Id | Sequence[Id] | np.ndarray | None
"""A feature's value, or its list of values. None and NaN are missing."""
_NOT_FEATURES = {"user_id", "history", "history_events", "seed_item", "item_id"}


class Arguments:
    """Checks a caller's arguments against a version's inputs."""

    def __init__(self, version: Version) -> None:
        self._specs, self._texts = version.model.specs, _text_features(version.output)

    def past(self, name: str, items: Iterable[Id], events: Iterable[Id] | None) -> Past:
        """From the arguments `name` and `name_events`."""
        known = ids(name, items)
        if events is None:
            return Past(known, [""] * len(known))
        if "history_events" not in self._specs["embed_query"]:
            raise UserError("This model takes no event types, as `log.event` was not set.")
        types = ids(f"{name}_events", events)
        if len(types) != len(known):
            raise UserError(f"`{name}_events` needs one entry for each of `{name}`.")
        return Past(known, types)

    def situation(self, seed_item: Id | None, context: Mapping[str, Value] | None) -> Inputs:
        """One row of the inputs that say nothing of the user."""
        seed = one_id("seed_item", seed_item)
        if seed and "seed_item" not in self._specs["embed_query"]:
            raise UserError("This model takes no seed item, as `log.seed_item` was not set.")
        return {"seed_item": [seed]} | self.features("embed_query", context)

    def filters(self, k: int, exclude: Iterable[Id], require: Iterable[str]) -> Inputs:
        excluded = ids("exclude", exclude, ordered=False)
        return {"k": [k], "exclude": [excluded], "require": [conditions(require)]}

    def features(self, signature: str, given: Mapping[str, Value] | None) -> Inputs:
        if not isinstance(given, Mapping | None):
            raise UserError("Give features as a dict, such as {'device': 'tv'}.")
        specs = self._specs[signature]
        known = sorted(specs.keys() - _NOT_FEATURES)
        inputs = {}
        for name, value in (given or {}).items():
            if name not in known:
                raise UserError(f"The model has no feature {name!r}. It has: {known or 'none'}.")
            spec, is_text = specs[name], name in self._texts.get(signature, ())
            row = feature(name, value, spec.dtype.is_floating, is_text)
            if spec.shape.rank == 1 and len(row) != 1:
                raise UserError(f"{name!r} takes one value, and got {value!r}.")
            inputs[name] = row if spec.shape.rank == 1 else [row]
        return inputs


def _text_features(output: str | None) -> dict[str, set[str]]:
    """Each signature's free-text features, which are not spelled as ids."""
    manifest = Manifest.latest(output) if output else None
    signatures = {"items": "embed_item", "context": "embed_query"}
    return {
        signatures[table]: {name for name, own in fitted.features.items() if own.type == "text"}
        for table, fitted in (manifest.features if manifest else {}).items()
        if table in signatures
    }


def one_id(name: str, value: Id | None) -> str:
    """A missing id is "", which the model takes for nobody or nothing."""
    if _is_list(value):
        raise UserError(f"`{name}` takes one id, and got a {type(value).__name__}.")
    return spelled(name, [value])[0]


def ids(name: str, given: Iterable[Id], ordered: bool = True) -> list[str]:
    """The ids of a list in a request. A missing one is "", which is padding."""
    if ordered and isinstance(given, Set):
        raise UserError(f"`{name}` is in order of time, and a set has no order. Give a list.")
    return spelled(name, listed(name, given, MAX_WIDTH))


def conditions(given: Iterable[str]) -> list[str]:
    found = listed("require", given, MAX_WIDTH)
    for condition in found:
        if not isinstance(condition, str):
            raise UserError(f"`require` takes text such as 'price<20', and holds {condition!r}.")
    return found


def count(k: int, limit: int) -> int:
    if isinstance(k, bool) or not isinstance(k, Integral) or not 0 <= k <= limit:
        raise UserError(f"k must be a whole number from 0 to {limit:,}, and is {k!r}.")
    return int(k)


def listed(name: str, given: Any, limit: int | None = None) -> list:
    """From a list, an array, a Series or an iterator."""
    if not _is_list(given) or isinstance(given, Mapping) or getattr(given, "ndim", 1) != 1:
        example = [given] if isinstance(given, Id) else ["a", "b"]
        raise UserError(f"`{name}` takes a list, such as {example}.")
    found = given.to_pylist() if isinstance(given, pa.Array | pa.ChunkedArray) else list(given)
    if limit is not None and len(found) > limit:
        raise UserError(f"`{name}` holds {len(found):,} entries, and the limit is {limit:,}.")
    return found


def spelled(name: str, given: list) -> list[str]:
    words = [value if type(value) is str else _text(name, value) for value in given]
    try:
        found, rounded = values.ids(pa.array(words, pa.string()))
    except UnicodeError:
        raise UserError(f"`{name}` holds text that is not valid Unicode.") from None
    if rounded.any():
        raise _lost_digits(name, given[rounded.argmax()])
    return found.fill_null("").to_pylist()


def feature(name: str, value: Value, numeric: bool, is_text: bool) -> list:
    """The values of one feature, whether one was given or a list."""
    given: list = listed(name, value, MAX_WIDTH) if _is_list(value) else [value]
    if is_text:
        return [_text(name, part) for part in given]
    if not numeric:
        return spelled(name, given)
    try:
        return [np.nan if _is_missing(part) else float(part) for part in given]
    except (ValueError, TypeError, OverflowError):
        raise UserError(f"{name!r} takes numbers, and got {value!r}.") from None


def _text(name: str, value: Any) -> str:
    if _is_missing(value):
        return ""
    if isinstance(value, bytes):
        try:
            return value.decode()
        except UnicodeError:
            raise UserError(f"`{name}` holds {value!r}, which is not UTF-8.") from None
    if isinstance(value, bool | np.bool_):
        return str(value).lower()
    if isinstance(value, str | Integral | Decimal | UUID):
        return str(value)
    if isinstance(value, float | np.float32):
        digits, rounded = values.ids(pa.array([value]))
        if rounded[0]:
            raise _lost_digits(name, value)
        return digits[0].as_py()
    raise UserError(f"`{name}` takes text or numbers, and holds a {type(value).__name__}.")


def _is_list(value: Any) -> bool:
    return np.iterable(value) and not isinstance(value, str | bytes | bytearray)


def _is_missing(value: Any) -> bool:
    return value is None or value is pd.NA or (isinstance(value, Real) and value != value)


def _lost_digits(name: str, value: object) -> UserError:
    return UserError(
        f"`{name}` holds {value!r}, which lost digits as a float. Give it as text or an integer."
    )
