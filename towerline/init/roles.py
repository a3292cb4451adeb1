"""Which of a log's columns is the user, the item, the time and so on.

Each column gets a score from 0 to 1 for a role: what its name promises, times a factor for each
way in which its values fall short. The best is proposed, and any that come close are named.
"""

import re

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from configs.errors import UserError
from towerline.init import words
from towerline.init.sample import EARLIEST, LATEST, Sample
from towerline.init.words import fit, has_word, named
from transforms.reading import values
from transforms.reading.elements import basket_separator
from transforms.reading.guests import placeholders
from transforms.reading.rules import hardly_recurs
from transforms.reading.times import DAY, clocks

Scores = dict[str, float]
CLOSE = 0.7  # of the best score
_STAND_IN, _MENTION, _UNKNOWN, _UNLIKELY = 0.25, 0.2, 0.15, 0.03  # for names that do not fit
_SESSION = f"{words.VISIT} {words.ORDER}"


def draft_roles(log: Sample, catalogue: Sample | None) -> Sample:
    """Proposes the roles, and returns the sample with one row for each event."""
    draft = log.draft
    draft.set("user", None)
    draft.set("item", None)
    _choose(log, "seed_item", {name: fit(name, words.SEED) for name in log.free()})
    items, users = _item_scores(log, catalogue), _user_scores(log)
    is_unnamed = max(items.values(), default=0) <= _UNKNOWN
    if is_unnamed and not draft.get("user") and not draft.get("seed_item"):
        items.pop(max(users, key=users.__getitem__, default=""), None)  # The user comes first.
    _choose_id(log, "item", items)
    item = draft.get("item")
    if item in log.columns.keys() - log.lists:
        listed = catalogue.filled(log.key_in(catalogue, item, words.ITEM)[1]) if catalogue else None
        if mark := basket_separator(log.columns[item], listed):
            draft.set("item_separator", mark, "A cell seems to hold several items.")
    if item in log.lists or (item in log.columns and draft.get("item_separator")):
        log = log.by_element(item, draft.get("item_separator"))
    _choose_time(log)
    users = _user_scores(log)
    if not draft.get("seed_item") or max(users.values(), default=0) > _STAND_IN:
        _choose_id(log, "user", users)
    whole = [name for name in log.free() if len(log.filled(name)) > len(log) / 2]
    _choose(log, "session", {n: fit(n, _SESSION) or log.share(n, r"^#\d+$") / 2 for n in whole})
    flags = [name for name in log.free() if not values.flags(log.columns[name]).bad.any()]
    labels = {name: fit(name, words.LABEL) for name in flags}
    _choose(log, "label", labels, "Rows where it is 0 count as shown and skipped.")
    _draft_guests(log)
    return log


def _choose(log: Sample, role: str, scores: Scores, doubt: str = "") -> None:
    least = CLOSE * max(scores.values(), default=0)
    close = sorted((name for name in scores if scores[name] > least), key=lambda n: -scores[n])
    if close:
        others = f"It could also be {' or '.join(map(repr, close[1:4]))}." if close[1:] else ""
        log.draft.set(role, close[0], f"{doubt} {others}".strip())


def _choose_id(log: Sample, role: str, scores: Scores) -> None:
    is_guess = max(scores.values(), default=0) <= _MENTION
    _choose(log, role, scores, "A guess from the columns' order and values." if is_guess else "")
    name = log.draft.get(role)
    if not name:
        raise UserError(
            f"Found no {role} column in {log.table.path}, which has {list(log.columns)}. "
            f"Name it with --set log.{role}=COLUMN, or set log.separator if they are not split."
        )
    if role not in log.draft.given and (log.distinct(name) == 1 or _is_sparse(log, name)):
        log.draft.set(role, name, f"Its {log.distinct(name):,} values leave little to learn from.")
    elif role not in log.draft.given and fit(name, _SESSION):
        log.draft.set(role, name, f"No column names the {role}, so this stands in.")


def _promise(log: Sample, name: str, own: str, other: str) -> float:
    """An id is surer than a label such as `product_name`, which is surer than any other name."""
    as_id = re.sub(r"_(name|title|url|description)$", "_id", "_".join(words.split(name)))
    if score := fit(name, own) or 0.6 * fit(as_id, own):
        return score
    is_measure = log.share(name, r"^-?\d+[.,]\d*[1-9]|^\d+[-/:]\d\d[-/:]") > 0.5
    if is_measure or has_word(name, words.AMOUNT, words.TIME):
        return 0.0
    if has_word(name, other, words.TRAIT, _SESSION) or _is_sparse(log, name):
        return _UNLIKELY
    return _MENTION if has_word(name, own) else _UNKNOWN


def _is_sparse(log: Sample, name: str) -> bool:
    return hardly_recurs(len(log.filled(name)), log.distinct(name))


def _user_scores(log: Sample) -> Scores:
    """An account's id may be the same in every row, and `member` may be a flag."""
    scores = {}
    for name in log.free():
        promise = _promise(log, name, words.USER, words.ITEM)
        promise = max(promise, 0.6 * log.share(name, words.EMAIL), _STAND_IN * fit(name, _SESSION))
        scores[name] = promise * (0.4 if log.distinct(name) <= 2 else 1)
        scores[name] *= 0.7 if _is_sparse(log, name) else 1
    return scores


def _item_scores(log: Sample, catalogue: Sample | None) -> Scores:
    """An item takes many values, which recur, are mostly filled and are in the catalogue."""
    scores = {
        name: max(_promise(log, name, words.ITEM, words.USER), 0.5 * fit(name, words.TITLE))
        for name in [*log.free(), *sorted(log.lists)]
        if not fit(name, words.USER) and log.share(name, words.PERSONAL) < 0.5
    }
    likely = [name for name in scores if scores[name] > _UNLIKELY]
    shares = {n: log.key_in(catalogue, n, words.ITEM)[0] for n in likely if catalogue}
    # A few small numbers are in a catalogue by chance, so a match counts by its variety.
    rivals = [name for name in likely if scores[name] > _MENTION or shares.get(name, 0) > 0.5]
    most = max(map(log.distinct, rivals), default=1)
    for name in scores:
        counts, share = pc.value_counts(log.filled(name)).field(1).to_numpy(), shares.get(name, 0)
        variety = counts.sum() ** 2 / np.sum(counts**2)  # as of so many equally common values
        if share > 0.5:
            scores[name] = max(scores[name], 0.6 * (len(counts) / most) ** 0.5)
        scores[name] *= 0.2 + 0.8 * share**3 if catalogue else 1
        scores[name] *= min(1, variety / 12)
        scores[name] *= 0.6 if _is_sparse(log, name) else 1
        scores[name] *= 0.6 if len(log.filled(name)) < len(log) / 2 else 1
    return scores


def _choose_time(log: Sample) -> None:
    given = log.draft.get_all("time")
    scores, unsettled = {}, []
    for name in [name for name in given[:1] if name in log.columns] or log.free():
        try:
            scores[name] = _time_score(log, name, name in given or has_word(name, words.TIME))
        except UserError as error:
            unsettled.append(error)
    if unsettled and max(scores.values(), default=0) < 0.3:
        raise UserError(f"{unsettled[0]}\n`init` takes it as --set 'log.time_format=...'.")
    _choose(log, "time", scores)
    name = next(iter(log.draft.get_all("time")), None)
    if not name:
        log.draft.set("time", None, "No column reads as times, so the hold-out will be random.")
    elif scores.get(name):
        log.pin_time_format(name)
        near = sorted(log.free(), key=lambda n: not has_word(n, " ".join(words.split(name))))
        if not _has_clock(log.times(name)) and (found := [n for n in near if _is_clock(log, n)]):
            log.draft.set("time", [name, found[0]], f"{found[0]!r} looks like the time of day.")


def _is_clock(log: Sample, name: str) -> bool:
    is_likely = has_word(name, "time") or log.share(name, r"^\d\d?:\d\d") > 0.9
    if not is_likely or has_word(name, words.DURATION, words.OTHER_TIME, words.USER, words.ITEM):
        return False
    return clocks.read(log.columns[name], None)[0].null_count < len(log) / 100


def _time_score(log: Sample, name: str, is_named: bool) -> float:
    """The best time is the event's own, is filled, and has the time of day."""
    if not is_named and log.share(name, r"^\d+(\.\d+)?$") > 0.9:
        return 0.0
    times = log.times(name)
    is_exact = words.split(name.rpartition(".")[2]) in (["timestamp"], ["ts"], ["time"])
    if np.mean((times > EARLIEST) & (times < LATEST)) <= 0.9:
        return 0.1 * (is_exact and np.isfinite(times).mean() > 0.9)  # It may give only an order.
    score = (1 if is_exact else 0.95 if is_named else 0.85) * len(times) / len(log)
    score *= 0.3 if has_word(name, words.OTHER_TIME) else 1
    score *= 0.8 if has_word(name, words.USER, words.ITEM) else 1
    score *= 0.3 if log.distinct(name) == 1 else 1
    return score * (1 if _has_clock(times) else 0.6)


def _has_clock(times: np.ndarray) -> bool:
    return len(np.unique(times % DAY)) > 3  # Midnight moves with summer time, and NaN is one more.


def _draft_guests(log: Sample) -> None:
    """Rows with no user get an address, a cookie or a visit that is filled and is nobody's id."""
    name = log.draft.get("user")
    if not isinstance(name, str) or name not in log.columns:
        return
    scores = _user_scores(log)
    people = sorted((n for n in scores if scores[n] > 0.4), key=lambda n: -scores[n])
    visits = named([n for n in log.columns if n not in log.lists], words.VISIT)
    users, aliases = pa.nulls(len(log), pa.string()), log.columns[people[0]] if people else None
    for other in dict.fromkeys([name, *people, *visits]):
        ids = pc.if_else(users.is_null(), values.ids(log.columns[other]).values, None)
        missing = ids.filter(values.present(ids).is_null()).drop_null().unique().to_pylist()
        guests = sorted({*missing, *placeholders(ids, aliases=aliases if other == name else None)})
        gained = pc.if_else(pc.is_in(ids, pa.array(guests, pa.string())), None, ids)
        share = 1 - gained.null_count / len(log)
        if other != name:
            if share <= 0.01 or values.mask(pc.is_in(gained.drop_null(), users)).mean() > 0.01:
                continue
            log.draft.extend("user", other, f"{share:.0%} of the rows have only {other!r}.")
        for guest in guests:
            log.draft.extend("guests", guest, f"{guest!r} looks like any guest, not one person.")
        users = pc.coalesce(users, gained)
