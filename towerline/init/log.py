"""Which of a log's columns is the user, the item, the time and so on."""

import pyarrow.compute as pc

from configs.errors import UserError
from towerline.init.names import has_word, named
from towerline.init.sample import Sample
from towerline.init.times import event_times, pin_time_format
from transforms.reading import values
from transforms.reading.rules import hardly_recurs

ROLES = ("user", "item", "seed_item", "time", "session", "label", "event")
USERS = (
    "user uid customer household member visitor client account profile subscriber shopper buyer "
    "reviewer listener viewer reader player person cust email user_pseudo anonymous cookie "
    "distinct distinct_id device_id"
)
ITEMS = (
    "item iid product sku stock parent_asin asin article aid movie film video track song book isbn "
    "game content listing post recipe course episode business variant artist page doc target "
    "destination"
)
AMOUNTS = "reward rating score stars quantity qty plays play_count watch_seconds watch_time weight"
_SEEDS = "seed seed_item playing current_item source_item from_item"
_SESSIONS = "session user_session basket order invoice cart visit transaction"
_LABELS = "label clicked click is_click is_clicked"
_MEASURES = f"{AMOUNTS} year price amount count seconds"
_PERSONAL = r"^[^@\s]+@[^@\s]+\.\pL+$|^\d{1,3}(\.\d{1,3}){3}$"  # e-mail and IP addresses


def draft_log(log: Sample, catalogue: Sample | None) -> Sample:
    """Proposes the roles, and returns the sample with one row for each event."""
    draft = log.draft
    draft.set("user", None)
    draft.set("item", None)
    _choose(log, "seed_item", named(log.columns, _SEEDS))
    _choose(log, "item", _named_items(log, catalogue))
    if listed := _item_list(log):
        log = log.by_element(listed)
    _choose(log, "user", _named_users(log))
    _time(log)
    if not draft.get("user") and not draft.get("seed_item"):
        stand_in = "No column names a user, so sessions stand in."
        _choose(log, "user", named(log.columns, _SESSIONS), stand_in)
    if not draft.get("item") and catalogue:
        _choose(log, "item", [*_matching(log, catalogue)], "The catalogue has its values.")
    for role in ("item",) if draft.get("seed_item") else ("user", "item"):
        if not draft.get(role):
            _guess(log, role)
    _choose(log, "session", named(log.columns, _SESSIONS))
    binary = [n for n in named(free(log), _LABELS) if not values.flags(log.columns[n]).bad.any()]
    _choose(log, "label", binary, "Rows where it is 0 count as shown and skipped.")
    _anonymous(log)
    _doubt_item(log)
    return log


def taken(log: Sample) -> set[str]:
    """The columns that have a role."""
    return {name for role in ROLES for name in log.draft.get_all(role)}


def free(log: Sample) -> list[str]:
    return [name for name in log.columns if name not in taken(log) | log.lists]


def _choose(log: Sample, role: str, candidates: list[str], doubt: str = "") -> None:
    usable = free(log) + [*log.lists] * (role == "item")
    if found := [name for name in candidates if name in usable]:
        others = f"It could also be {' or '.join(map(repr, found[1:4]))}." if found[1:] else ""
        log.draft.set(role, found[0], f"{doubt} {others}".strip())


def _is_person(log: Sample, name: str) -> bool:
    return bool(named([name], USERS)) or log.share(name, _PERSONAL) > 0.5


def _is_sparse(log: Sample, name: str) -> bool:
    return hardly_recurs(len(log.filled(name)), log.distinct(name))


def _named_users(log: Sample) -> list[str]:
    """An account's id may be the same in every row, and `member` may be a flag."""
    found = named(free(log), USERS) + [n for n in free(log) if log.share(n, r"^\S+@\S+$") > 0.5]
    own = named(found, "user")
    varied = [name for name in dict.fromkeys(found) if log.distinct(name) > 2 or name in own]
    return varied or found


def _named_items(log: Sample, catalogue: Sample | None) -> list[str]:
    """By name, but first by the values: they vary, recur, and are in the catalogue."""
    names = [name for name in named(log.columns, ITEMS) if not _is_person(log, name)]
    shares = {name: _catalogue_share(log, name, catalogue) if catalogue else 1.0 for name in names}
    # A column of another name must match far better, and a few small numbers match by chance.
    for name, share in (_matching(log, catalogue) if catalogue and names else {}).items():
        is_varied = log.distinct(name) > log.distinct(names[0]) / 5
        if is_varied and share > 1.2 * max(shares.values()):
            names, shares[name] = [*names, name], share
    best = max(shares.values(), default=0)
    most = max((len(log.filled(name)) for name in names), default=0)

    def faults(name: str) -> tuple[bool, ...]:
        is_rare = len(log.filled(name)) < most / 2
        return log.distinct(name) < 2, shares[name] < 0.98 * best, _is_sparse(log, name), is_rare

    return sorted(names, key=faults)


def _catalogue_share(log: Sample, name: str, catalogue: Sample) -> float:
    keys = named(catalogue.columns, f"id {ITEMS}")
    keys += [key for key in catalogue.columns if catalogue.distinct(key) > len(catalogue) / 2]
    keys = [key for key in keys if key not in catalogue.lists] or list(catalogue.columns)
    return max(log.overlap(name, catalogue.columns[key]) for key in set(keys))


def _matching(log: Sample, catalogue: Sample) -> dict[str, float]:
    """The columns that the catalogue mostly has, best first, each with its share."""
    plain = [n for n in free(log) if not _is_person(log, n) and not has_word(n, _MEASURES)]
    shares = {name: _catalogue_share(log, name, catalogue) for name in plain}
    matching = [name for name in plain if shares[name] > 0.5]
    matching.sort(key=lambda name: -shares[name] * log.distinct(name))
    return {name: shares[name] for name in matching}


def _item_list(log: Sample) -> str | None:
    """The lists that hold the events: the item's, or those of ids where no name tells."""
    if item := log.draft.get("item"):
        return item if item in log.lists else None
    if len(free(log)) > 2 and any(has_word(name, "id") for name in free(log)[2:]):
        return None
    lists = [n for n in log.columns if n in log.lists and log.share(n, r"^[\w:/-]+$") > 0.9]
    return lists[0] if lists else None


def _guess(log: Sample, role: str) -> None:
    plain = [name for name in free(log) if not has_word(name, _MEASURES)]
    if role == "item":
        plain = [name for name in plain if not _is_person(log, name)]
        plain.sort(key=lambda name: bool(named([name], f"{_SESSIONS} event type action")))
        plain.sort(key=lambda name: not has_word(name, f"{ITEMS} lineitem"))  # `product_name`
    varied = [name for name in plain if log.distinct(name) > 2] or plain
    repeating = [name for name in varied if log.distinct(name) < len(log.filled(name))]
    _choose(log, role, repeating or varied, "A guess from the order of the columns.")
    if not log.draft.get(role):
        raise UserError(
            f"Found no {role} column in {log.table.path}, which has {list(log.columns)}. "
            f"Name it with --set log.{role}=COLUMN, or set log.separator if they are not split."
        )


def _time(log: Sample) -> None:
    given = log.draft.get("time")
    _choose(log, "time", event_times(log, [given] if given in log.columns else free(log)))
    name = log.draft.get("time")
    if not name:
        log.draft.set("time", None, "No column reads as times, so the hold-out will be random.")
    elif name in log.columns:
        pin_time_format(log, name)


def _anonymous(log: Sample) -> None:
    """Rows with no user get a cookie or a session, where one is filled and is nobody's id."""
    name = log.draft.get("user")
    if not isinstance(name, str) or name not in log.columns:
        return
    columns, users = [name], values.present(values.ids(log.columns[name]).values)
    others = _named_users(log) + named(log.columns, _SESSIONS)
    for other in [] if "user" in log.draft.given else dict.fromkeys(others):
        ids = values.present(values.ids(log.columns[other]).values)
        gained = ids.filter(users.is_null()).drop_null()
        is_taken = values.mask(pc.is_in(gained, users))
        if len(gained) > len(log) / 100 and other not in log.lists and is_taken.mean() < 0.01:
            columns, users = [*columns, other], pc.coalesce(users, ids)
    if columns[1:]:
        share = len(values.present(log.filled(name)).drop_null()) / len(log)
        log.draft.replace("user", columns, f"Only {share:.0%} of the rows have {name!r}.")
        return
    # In a single column the reader takes NULL for an id, which would make one huge user.
    words = log.columns[name].filter(users.is_null()).drop_null().unique().to_pylist()
    if words:
        conditions = [f"{name} != {word}" for word in words]
        log.draft.extend("where", conditions, f"{words[0]} looks like no user at all.")


def _doubt_item(log: Sample) -> None:
    name = log.draft.get("item")
    if name not in log.columns:
        return
    if _is_sparse(log, name):
        log.draft.set(
            "item", name, "Hardly any of its values recurs, which leaves nothing to learn."
        )
    elif log.distinct(name) == 1 and len(log) > 1:
        log.draft.set("item", name, "Every row has the same value.")
