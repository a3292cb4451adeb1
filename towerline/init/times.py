"""Which columns hold times, and how they are spelled."""

import numpy as np
import pyarrow as pa

from configs.errors import UserError
from towerline.init.names import has_word, words_of
from towerline.init.sample import Sample
from transforms.reading import values
from transforms.reading.times import DAY, TimeColumn
from transforms.reading.times.spellings import patterns_for

_TIME_WORDS = "timestamp timestamps datetime ts time times at date dates dt day dat when"
_NOT_THE_EVENTS_OWN = (
    "updated modified received sent loaded ingested shipped delivered cancelled previous first "
    "signup registered registration birth published release released"
)
_EARLIEST, _LATEST = 7_305 * DAY, 36_525 * DAY  # 1990 and 2070


def event_times(log: Sample, candidates: list[str]) -> list[str]:
    """The columns that could say when. Best is one named so, filled, of the event, and fine."""
    found: dict[str, tuple[bool, float, bool, int]] = {}
    unsettled = []
    for name in candidates:
        is_named = has_word(name, _TIME_WORDS) or name == log.draft.get("time")
        numeric = log.share(name, r"^[\d.]+$") > 0.9
        try:
            times = read_times(log, log.filled(name), name).to_numpy(zero_copy_only=False)
        except UserError as error:
            unsettled += [error] if is_named or not numeric else []
            continue
        dated = np.mean((times > _EARLIEST) & (times < _LATEST)) > 0.9
        exact = words_of(name.rpartition(".")[2]) in (["timestamp"], ["ts"], ["time"])
        if (dated and (is_named or not numeric)) or (exact and np.isfinite(times).mean() > 0.9):
            is_own = not has_word(name, _NOT_THE_EVENTS_OWN)
            found[name] = (is_named, round(len(times) / len(log), 1), is_own, log.distinct(name))
    if unsettled and not found:
        raise UserError(f"{unsettled[0]}\n`init` takes it as --set 'log.time_format=...'.")
    return sorted(found, key=found.__getitem__, reverse=True)


def holds_times(sample: Sample, name: str) -> bool:
    """Whether most values are dates or epoch times, and not mere years."""
    if sample.share(name, r"^-?\d{1,7}(\.0+)?$") > 0.5:
        return False
    try:
        times = read_times(sample, sample.filled(name)[:10_000], name)
    except UserError:
        return False
    return np.mean(times.to_numpy(zero_copy_only=False) < _LATEST) > 0.8


def pin_time_format(sample: Sample, name: str) -> None:
    """Tomorrow's file may not settle the order of day and month, so the config does."""
    cells = sample.filled(name)
    if sample.table.time_format or not values.matches(cells[:1], r"^\d\d?[-/.]\d\d?[-/.]\d{4}")[0]:
        return
    settled = read_times(sample, cells, name)
    for pattern in patterns_for(cells[0].as_py()):
        if read_times(sample, cells, name, pattern).equals(settled):
            sample.draft.set("time_format", pattern)


def read_times(sample: Sample, cells: pa.Array, name: str, pattern: str | None = None) -> pa.Array:
    table = sample.table.model_copy(update={"time_format": pattern or sample.table.time_format})
    return TimeColumn(f"Column {name!r} of {table.path}", table, lambda: [cells]).read(cells)
