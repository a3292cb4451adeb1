"""Which of a log's columns is the user, the item, the time and so on."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from configs.errors import UserError
from towerline.init.sample import Sample, words_of
from transforms.reading import values
from transforms.reading.times import DAY, TimeColumn
from transforms.reading.times.spellings import patterns_for

ROLES = ("user", "item", "seed_item", "time", "session", "label")
_USERS = (
    "user uid customer household member visitor client account profile subscriber shopper buyer "
    "reviewer listener viewer reader player person cust anonymous cookie"
)
ITEMS = (
    "item iid product sku stock asin article movie film video track song book isbn game content "
    "listing post recipe course episode business artist page doc target destination"
)
_SEEDS = "seed seed_item playing current_item source_item from_item"
_SESSIONS = "session user_session basket order invoice cart visit"
_LABELS = "label clicked click is_click is_clicked"
_AMOUNTS = "reward rating score stars quantity qty plays play_count watch_seconds watch_time weight"
_MEASURES = {*_AMOUNTS.split(), "year", "price", "amount", "count", "seconds"}
_EVENTS = "event event_type event_name action behavior behaviour interaction"
_TIME_WORDS = ("timestamp", "datetime", "ts", "time", "at", "date", "dt", "day", "dat", "when")
_EARLIEST, _LATEST = 7_305 * DAY, 36_525 * DAY  # 1990 and 2070


def draft_log(log: Sample, catalogue: Sample | None) -> None:
    draft = log.draft
    draft.set("user", None)
    draft.set("item", None)
    _choose(log, "user", log.named(_USERS))
    _choose(log, "item", log.named(ITEMS))
    _choose(log, "seed_item", log.named(_SEEDS))
    _time(log)
    if not draft.get("user") and not draft.get("seed_item"):
        _choose(log, "user", log.named(_SESSIONS), "No column names a user, so sessions stand in.")
    if not draft.get("item") and catalogue:
        shares = {
            name: max(log.overlap(name, ids) for ids in catalogue.columns.values())
            for name in _free(log)
        }
        matching = [name for name in shares if shares[name] > 0.5]
        matching.sort(key=lambda name: -shares[name] * log.distinct(name))
        _choose(log, "item", matching, "Chosen because the catalogue has its values.")
    for role in ("item",) if draft.get("seed_item") else ("user", "item"):
        if not draft.get(role):
            plain = [name for name in _free(log) if not _MEASURES & set(words_of(name))]
            varied = [name for name in plain if log.distinct(name) > 2] or plain
            repeating = [name for name in varied if log.distinct(name) < len(log.filled(name))]
            _choose(log, role, repeating or varied, "A guess from the order of the columns.")
        if not draft.get(role):
            raise UserError(
                f"Found no {role} column in {log.table.path}, which has {list(log.columns)}. "
                f"Name it with --set log.{role}=COLUMN, or set log.separator if they are not split."
            )
    _choose(log, "session", log.named(_SESSIONS))
    binary = [name for name in log.named(_LABELS) if not values.flags(log.columns[name]).bad.any()]
    _choose(log, "label", binary, "Rows where it is 0 count as shown and skipped.")
    _rewards(log)
    _anonymous(log)


def repeat_share(log: Sample) -> float:
    user, item = (log.columns.get(log.draft.get(role)) for role in ("user", "item"))
    if user is None or item is None or log.draft.get("label"):
        return 0.0
    pairs = pa.table({"user": user, "item": item}).drop_null()
    return 1 - len(pairs.group_by(["user", "item"]).aggregate([])) / len(pairs) if pairs else 0.0


def _free(log: Sample) -> list[str]:
    taken = {log.draft.get(role) for role in ROLES} | log.lists
    return [name for name in log.columns if name not in taken]


def _choose(log: Sample, role: str, candidates: list[str], doubt: str = "") -> None:
    free = [name for name in candidates if name in _free(log)]
    if free:
        others = f"It could also be {' or '.join(map(repr, free[1:4]))}." if free[1:] else ""
        log.draft.set(role, free[0], f"{doubt} {others}".strip())


def _time(log: Sample) -> None:
    """Prefers a column named like a time, and then the finest."""
    found: dict[str, tuple[bool, int]] = {}
    unsettled = []
    for name in [log.draft.get("time")] if log.draft.get("time") in log.columns else _free(log):
        cells = log.filled(name)
        named = bool(set(words_of(name)) & set(_TIME_WORDS)) or name == log.draft.get("time")
        try:
            times = _times(log, name, log.table.time_format).to_numpy(zero_copy_only=False)
        except UserError as error:
            unsettled += [error] if named or not values.matches(cells, r"^[\d.]+$").all() else []
            continue
        numeric = values.matches(cells, r"^[\d.]+$").mean() > 0.9
        dated = np.mean((times > _EARLIEST) & (times < _LATEST)) > 0.9
        exact = words_of(name) in (["timestamp"], ["ts"], ["time"])
        if (dated and (named or not numeric)) or (exact and np.isfinite(times).mean() > 0.9):
            found[name] = (named, log.distinct(name))
    if unsettled and not found:
        raise UserError(f"{unsettled[0]}\n`init` takes it as --set 'log.time_format=...'.")
    _choose(log, "time", sorted(found, key=found.__getitem__, reverse=True))
    name = log.draft.get("time")
    if not name:
        log.draft.set("time", None, "No column reads as times, so the hold-out will be random.")
    elif name in log.columns and not log.table.time_format:
        _pin_time_format(log, name)


def _pin_time_format(log: Sample, name: str) -> None:
    """Tomorrow's file may not settle the order of day and month, so the config does."""
    example = log.filled(name)[:1]
    if values.matches(example, r"^\d\d?[-/.]\d\d?[-/.]\d{4}").all():
        settled = _times(log, name, None)
        for pattern in patterns_for(example[0].as_py()):
            if _times(log, name, pattern).equals(settled):
                log.draft.set("time_format", pattern)


def _times(log: Sample, name: str, time_format: str | None) -> pa.Array:
    cells = log.filled(name)
    table = log.table.model_copy(update={"time_format": time_format})
    return TimeColumn(f"Column {name!r} of {table.path}", table, lambda: [cells]).read(cells)


def _anonymous(log: Sample) -> None:
    """The reader takes NULL for an id like any other, which would make one huge user."""
    name = log.draft.get("user")
    if name in log.columns:
        users = log.filled(name)
        words = users.filter(values.present(users).is_null()).unique().to_pylist()
        if words:
            conditions = [*(log.draft.get("where") or ()), *(f"{name} != {word}" for word in words)]
            log.draft.set("where", conditions, f"{words[0]} looks like no user at all.")


def _rewards(log: Sample) -> None:
    for name in log.named(_AMOUNTS, _free(log))[:1]:
        amounts, bad = values.numbers(log.columns[name], log.table.decimal)
        if bad.any():
            continue
        if words_of(name)[0] in ("quantity", "qty") and values.mask(pc.less(amounts, 0)).any():
            log.draft.set("where", [f"{name} > 0"], "Negative quantities look like returns.")
        log.draft.offer("reward", name, "would weight each row by this column")
        return
    for name in log.named(_EVENTS, _free(log))[:1]:
        if 1 < log.distinct(name) <= 12:
            types = dict.fromkeys(log.filled(name).unique().to_pylist(), 1)
            log.draft.set("reward", None, f"Every type of {name!r} counts as liking the item.")
            log.draft.offer("reward", name, "with `rewards`, would weight each type of event")
            log.draft.offer("rewards", types, "a type that is left out is not used")
