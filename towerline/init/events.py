"""What rows mean: which are likings and of what type, which are dislikes, and which are void."""

import re

import numpy as np
import pyarrow.compute as pc

from towerline.init import words
from towerline.init.sample import Sample
from towerline.init.words import has_word, named
from transforms.reading import dislikes, values

MAX_TYPES = 30


def draft_events(log: Sample) -> None:
    _draft_amount(log)
    event = log.draft.get("event") or _event_column(log)
    liked = np.ones(len(log), bool)
    for name in dict.fromkeys([*log.free(), *log.columns.keys() & {event}]):
        if dislike := _dislike(log, name, name == event):
            log.draft.extend("dislike", dislike, "These items are never offered to that user.")
            liked &= ~log.meets(dislike)
        condition = in_force(log, name, words.NO_LIKING, words.VOID_STATES)
        # A cancelled subscription says nothing of the item, and what is mostly returned is lent.
        if condition and not has_word(name, words.USER, "subscription plan"):
            meets = log.meets(condition)
            if meets.mean() > (0 if log.distinct(name) <= MAX_TYPES else 0.5):
                log.draft.extend("where", condition, f"Likings are these, or have no {name!r}.")
                liked &= meets
    if event and {event, item := log.draft.get("item")} <= log.columns.keys():
        types = log.columns[event].filter(liked & values.mask(log.columns[item].is_valid()))
        rewards = dict.fromkeys(types.drop_null().unique().to_pylist(), 1)
        if len(rewards) > 1:
            log.draft.set("event", event, f"Each type counts as a liking: {list(rewards)[:8]}.")
            log.draft.offer("reward", event, "with `rewards`, would weight each type of event")
            log.draft.offer("rewards", rewards, "a type left out is unused")


def in_force(table: Sample, name: str, void: str, states: str, live: str = "") -> str | None:
    """The condition that leaves out the rows which a column marks as `void`, if it can mark any.

    The column holds states, or is named for one: `deleted_at`, or a `live` one such as `Published`.
    """
    cells = table.columns[name]
    subject = " ".join(word for word in words.split(name) if word not in words.FILLER.split())
    flags, is_other = values.flags(cells)
    is_true, is_false = values.mask(flags), values.mask(pc.invert(flags))
    if subject in live.split() and is_true.any() and table.distinct(name) <= 3:
        is_void = is_false | is_other
    elif re.fullmatch(words.ONE_STATE, subject) and re.search(void, subject):
        is_void = is_true | is_other
    else:
        return _not_void(table, name, void, states)
    others = cells.filter(~is_void).fill_null("").unique().to_pylist()
    return _among(name, "in", list({"", *others}))


def _not_void(table: Sample, name: str, void: str, states: str) -> str | None:
    """For a column of events or states. The usual void `states` may turn up after the sample."""
    found = _values_like(table, name, void)
    if has_word(name, words.EVENT) or name == table.draft.get("event"):
        return _among(name, "not in", found)
    if has_word(name, words.STATUS):
        is_state = bool(found) or _reads_as(table, name, words.IN_FORCE)
    else:
        is_state = bool(found) and _reads_as(table, name, void, words.IN_FORCE, words.LIKING)
    prefix = "wc-" if table.share(name, "^wc-") > 0.5 else ""  # as in WooCommerce's own tables
    later = {prefix + state for state in states.split()} - {*map(str.lower, found)}
    return _among(name, "not in", [*found, *later]) if is_state else None


def _draft_amount(log: Sample) -> None:
    quantities = [name for name in log.free() if words.split(name)[-1:] in (["quantity"], ["qty"])]
    for name in (named(log.free(), words.AMOUNT) + quantities)[:1]:
        amounts, bad = values.numbers(log.columns[name], log.table.decimal)
        if not bad.any():
            log.draft.offer("reward", name, "would weight each row by this column")
        # The condition also fails on an empty cell, as where views have no quantity.
        is_filled = amounts.null_count < len(log) / 100
        if name in quantities and is_filled and values.mask(pc.less(amounts, 0)).any():
            log.draft.extend("where", f"{name} > 0", "Negative quantities look like returns.")


def _event_column(log: Sample) -> str | None:
    """A few values, of which most read like view or buy, or else under a name like `event`."""
    few = [name for name in log.free() if 1 < log.distinct(name) <= MAX_TYPES]
    by_name = named(few, words.EVENT)
    kinds = (words.LIKING, words.NO_LIKING, dislikes.DISLIKE.pattern)
    by_values = [n for n in few if _reads_as(log, n, *kinds) and not has_word(n, words.STATUS)]
    return max(by_name + by_values, key=lambda n: (n in by_name, n in by_values), default=None)


def _dislike(log: Sample, name: str, is_event: bool) -> str | None:
    """A type such as thumbs down, the lowest two fifths of a scale up to 10, or a plain no."""
    cells, is_rating = log.columns[name], dislikes.RATING.fullmatch(dislikes.words(name))
    if dislikes.DISLIKE.fullmatch(dislikes.words(name)) and log.distinct(name) <= 2:
        return _among(name, "in", _values_like(log, name, r"^(1|true|yes)\b"))
    types = _values_like(log, name, f"^({dislikes.DISLIKE.pattern})$")
    if types or not is_rating or log.distinct(name) > 12:
        return _among(name, "in", types) if is_event or is_rating else None
    numbers, bad = values.numbers(cells, log.table.decimal)
    ratings = (values.flags(cells).values if bad.any() else numbers).cast("float64")
    stars = ratings.to_numpy(zero_copy_only=False)
    top = np.nanmax(stars, initial=0)
    limit = round(0.4 * top)
    low = (stars > 0) & (stars <= limit) if top > 1 else stars == np.nanmin(stars, initial=0)
    if top > 10 or not 0 < low.mean() < 0.5:  # `liked` may be 0 for whoever pressed no button.
        return None
    if top > 1 and np.mean(stars <= 0) < 0.02:  # If common, 0 and -1 mean "not rated".
        return f"{name} <= {limit}"
    return _among(name, "in", cells.filter(low).unique().to_pylist())


def _values_like(table: Sample, name: str, pattern: str) -> list[str]:
    types = table.filled(name).unique().to_pylist() if table.distinct(name) <= MAX_TYPES else []
    return [value for value in types if re.search(pattern, dislikes.words(value))]


def _reads_as(table: Sample, name: str, *patterns: str) -> bool:
    """Whether most of a column's few values are such words, and not links or codes."""
    found = _values_like(table, name, "|".join(patterns))
    return len(found) > table.distinct(name) / 2 and table.share(name, r"[/:\d]") < 0.5


def _among(name: str, operator: str, types: list[str]) -> str | None:
    quoted = (f"'{value}'" if '"' in value else f'"{value}"' for value in sorted(types))
    spelled = (re.sub(r'^"([\w.-]+)"$', r"\1", value) for value in quoted)
    return f"{name} {operator} [{', '.join(spelled)}]" if types else None
