"""What a log's rows mean: which count as a liking, of what type, and whether repeats matter."""

import pyarrow as pa
import pyarrow.compute as pc

from towerline.init.log import AMOUNTS, free
from towerline.init.names import has_word, named, words_of
from towerline.init.sample import Sample
from towerline.init.times import read_times
from transforms.reading import values

MAX_TYPES = 30
_HOUR = 3_600_000_000
_EVENTS = (
    "event event_type event_name action action_type behavior behaviour behavior_type "
    "behaviour_type interaction interaction_type activity"
)
_LIKINGS = (
    r"(?i)view|click|cart|basket|buy|purchas|order|like|play|watch|^pv$|^fav|wish|transaction"
)
_NO_LIKING = (
    r"(?i)remov|delet|refund|return|cancel|dislik|\bun(lik|follow|subscrib|sav|fav)|skip|hid(e|den)"
    r"|impression|thumbs?.?down|downvot|not.?interested|block|dismiss|item.?list|list.?viewed"
)


def draft_events(log: Sample) -> None:
    quantities = [name for name in free(log) if words_of(name)[-1:] in (["quantity"], ["qty"])]
    for name in (named(free(log), AMOUNTS) + quantities)[:1]:
        amounts, bad = values.numbers(log.columns[name], log.table.decimal)
        if not bad.any():
            log.draft.offer("reward", name, "would weight each row by this column")
        # The condition also fails on an empty cell, as where views have no quantity.
        is_filled = amounts.null_count < len(log) / 100
        if name in quantities and is_filled and values.mask(pc.less(amounts, 0)).any():
            log.draft.extend("where", [f"{name} > 0"], "Negative quantities look like returns.")
    event = log.draft.get("event") or _event_column(log)
    if event and {event, log.draft.get("item")} <= log.columns.keys():
        _event_types(log, event)


def _event_types(log: Sample, name: str) -> None:
    types = log.columns[name].filter(log.columns[log.draft.get("item")].is_valid()).drop_null()
    types = types.unique()
    unwanted = values.matches(types, _NO_LIKING)
    if unwanted.any() and not unwanted.all():
        listed = ", ".join(map(_quoted, types.filter(unwanted).to_pylist()))
        log.draft.extend("where", [f"{name} not in [{listed}]"], "These are no sign of a liking.")
        types = types.filter(~unwanted)
    if len(types) > 1:
        shown = ", ".join(map(repr, types[:8].to_pylist()))
        log.draft.set("event", name, f"Each type counts as liking the item: {shown}.")
        log.draft.offer("reward", name, "with `rewards`, would weight each type of event")
        log.draft.offer("rewards", dict.fromkeys(types.to_pylist(), 1), "a type left out is unused")


def repeat_share(log: Sample) -> float:
    """The share of events that do again what the user did to that item in an earlier hour."""
    users = [log.columns[name] for name in log.draft.get_all("user") if name in log.columns]
    item, event, time = (log.columns.get(log.draft.get(r)) for r in ("item", "event", "time"))
    if not users or item is None:
        return 0.0
    rows = pa.table({"user": pc.coalesce(*users), "item": item})
    rows = rows.append_column("event", [item if event is None else event.fill_null("")])
    hours = pa.array(range(len(log)))
    if time is not None:
        times = read_times(log, time, log.draft.get("time"))
        if pc.count_distinct(pc.divide(times, _HOUR)).as_py() > 1:
            hours = pc.divide(times, _HOUR)
    rows = rows.append_column("hour", hours)
    if (label := log.columns.get(log.draft.get("label"))) is not None:
        rows = rows.filter(values.flags(label).values)
    visits = rows.drop_null().group_by(rows.column_names).aggregate([])
    firsts = visits.group_by(["user", "item", "event"]).aggregate([])
    return 1 - len(firsts) / len(visits) if visits else 0.0


def _event_column(log: Sample) -> str | None:
    """A few values, of which most read like view or buy, or else under a name like `event`."""
    few = [name for name in free(log) if 1 < log.distinct(name) <= MAX_TYPES]
    by_name = named(few, _EVENTS) + [
        n for n in few if n.endswith(".type") and has_word(n, "events")
    ]
    by_values = [
        name
        for name in few
        if values.matches(log.filled(name).unique(), f"{_LIKINGS}|{_NO_LIKING}").mean() > 0.5
        and log.share(name, r"[/:\d]") < 0.5
    ]
    return next(iter([name for name in by_name if name in by_values] + by_name + by_values), None)


def _quoted(value: str) -> str:
    mark = "'" if '"' in value else '"'
    return value if value.replace("_", "").isalnum() else f"{mark}{value}{mark}"
