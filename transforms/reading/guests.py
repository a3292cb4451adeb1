"""Placeholders for guests: values of a user column that stand for nobody in particular."""

import json
from collections.abc import Mapping, Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from configs.section import fingerprint
from configs.sections.tables import Log
from transforms.reading.values import mask, matches, present

_NOBODY = (
    r"(?i)^[(<\[_]*(-1|(guest|anon|anonymous|unknown|unregistered|visitor|walk[ _-]?in)"
    r"([ _-]?(user|customer|checkout))?|undefined|not[ _]set|deleted|no[ _-]?(user|customer)"
    r"|(guest|anonymous|no-?email|none)@.*|0{8}(-0{4}){3}-0{12})[)>\]_]*$"
)
_PERHAPS_NOBODY = r"^(0+|-?9{3,}|-\d\d?|nil)$"  # So are words for a missing cell, such as NULL.
_TIMES_THE_BUSIEST, _LARGE_SHARE, _MANY_USERS = 3, 0.2, 20
_HOUR, _MANY_HOURS = 3_600_000_000, 8


def placeholders(
    users: pa.Array, times: pa.Array | None = None, aliases: pa.Array | None = None
) -> list[str]:
    """The placeholders in a sample of a user column, which is spelled as ids are.

    Args:
        users: one for each row.
        times: in microseconds. Guests come at all hours, as one large order does not.
        aliases: the next user column, such as an e-mail address. A person has few of them.
    """
    ids, rows = pc.value_counts(users.drop_null()).flatten()
    if not _may_be_nobody(ids).any():
        return []
    found = set(ids.filter(matches(ids, _NOBODY)).to_pylist())
    for name in _outsized(ids, rows.to_numpy()):
        if times is None or _comes_often(mask(pc.equal(users, name)), times):
            found.add(name)
    if aliases is not None:
        pairs = pa.table({"user": users, "alias": aliases}).drop_null()
        each = pairs.group_by("user").aggregate([("alias", "count_distinct")])
        found.update(_outsized(each["user"].combine_chunks(), each[1].to_numpy()))
    return sorted(found)


def memory(log: Log, found: Sequence[str]) -> dict[str, str]:
    """The verdict as an entry for a manifest's `settings`, where it holds for later files."""
    return {_key(log): json.dumps(sorted(found))} if found else {}


def carried_over(log: Log, settings: Mapping[str, str]) -> dict[str, str]:
    """The entry of the last manifest's `settings` that the next one keeps."""
    return memory(log, remembered(log, settings)) if log.guests is None else {}


def remembered(log: Log, settings: Mapping[str, str]) -> tuple[str, ...]:
    """The placeholders that earlier runs found, unless the config names its own."""
    return log.guests if log.guests is not None else (*json.loads(settings.get(_key(log), "[]")),)


def _key(log: Log) -> str:
    return f"guests {fingerprint(log.user_columns)}"


def _may_be_nobody(ids: pa.Array) -> np.ndarray:
    return matches(ids, f"{_NOBODY}|{_PERHAPS_NOBODY}") | mask(present(ids).is_null())


def _comes_often(own: np.ndarray, times: pa.Array) -> bool:
    hours = times.fill_null(0).to_numpy() // _HOUR
    return len(np.unique(hours[own])) >= min(_MANY_HOURS, len(np.unique(hours)) / 3)


def _outsized(ids: pa.Array, counts: np.ndarray) -> list[str]:
    """Of these distinct ids, those such as `0` whose counts are too large for one person."""
    doubtful = _may_be_nobody(ids)
    people = ~doubtful & (counts > 0)
    if not doubtful.any() or people.sum() < 2:
        return []
    busiest = counts[people].max()
    too_many = _TIMES_THE_BUSIEST * (busiest + 1)  # One more, or a tiny log would pass by chance.
    if people.sum() >= _MANY_USERS:
        # A bot or a wholesaler must not hide the guests.
        busy = np.quantile(counts[people], 0.9)
        too_many = min(too_many, max(10 * busy, _LARGE_SHARE * counts.sum()))
        if not _are_counted_from_zero(ids.filter(people)):
            too_many = min(too_many, busiest)
    return ids.filter(doubtful & (counts > too_many)).to_pylist()


def _are_counted_from_zero(ids: pa.Array) -> bool:
    """Whether 0 would fit in among them, as it would not among `C-17` or 12346 to 18287."""
    numbers = ids.filter(matches(ids, r"^\d+$")).cast(pa.float64()).to_numpy()
    return len(numbers) > len(ids) / 2 and numbers.min() < numbers.max() / 2
