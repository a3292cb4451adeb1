"""What the columns of the catalogue and the user table are: the id, the title and the features."""

from contextlib import suppress
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from configs.errors import UserError
from towerline.init import words
from towerline.init.events import in_force
from towerline.init.sample import JOINT, LATEST, Sample
from towerline.init.words import has_word, named
from transforms.reading import check_catalogue_match, values
from transforms.reading.elements import basket_separator


class Proposal(NamedTuple):
    """A feature's settings and what is unsure about them, or no settings and the reason."""

    settings: dict[str, Any] | None
    remark: str = ""


_TOO_RARE = Proposal(None, "too few rows share a value, or all do")


def draft_catalogue(items: Sample, log: Sample) -> None:
    draft = items.draft
    others = _described(items, log, "item", words.ITEM)
    others = [name for name in others if name in items.lists or not _draft_listed(items, log, name)]
    scalars = [name for name in others if name not in items.lists]
    titles = named(scalars, words.TITLE)
    draft.set("title", next(iter(titles), None))
    dated = [name for name in scalars if _holds_releases(items, name)]
    dated.sort(key=lambda name: has_word(name, "created creation added"))
    years = named(scalars, words.YEAR) + titles
    years = [n for n in years if values.mask(values.years(items.filled(n)).is_valid()).mean() > 0.8]
    draft.set("released", next(iter(dated + years), None))
    if dated:
        items.pin_time_format(dated[0])
    if stock := named([name for name in scalars if name not in dated], words.STOCK):
        draft.set("filters", stock, "Requests can filter by these, and the model ignores them.")
    features = {name: _feature_of(items, name) for name in others if name not in dated + stock}
    _set_features(items, features | {name: Proposal({"type": "text"}) for name in titles})


def draft_users(users: Sample, log: Sample) -> None:
    personal = Proposal(None, "names and addresses teach nothing")
    features = {n: _feature_of(users, n) for n in _described(users, log, "user", words.USER)}
    is_text = {name for name, found in features.items() if found.settings == {"type": "text"}}
    _set_features(users, features | dict.fromkeys(is_text, personal))


def _described(table: Sample, log: Sample, role: str, synonyms: str) -> list[str]:
    """Proposes the id and the decimal mark, and returns the columns that may be features."""
    identity = table.draft.get("id") or _identity(table, log, role, synonyms)
    table.draft.set("id", identity)
    roles = log.columns.keys() - {*log.free(), *log.lists}
    # Where the log is its own catalogue, who bought an item is the answer and not a feature.
    others = [name for name in table.columns if name not in {identity, *roles}]
    keys, cells = named(others, words.PROPERTY), named(others, "value val property_value")
    if keys and cells and identity in table.columns and table.distinct(identity) < len(table):
        note = f"An id has a row for each {keys[0]!r}. Pivot it into columns, to get features."
        table.draft.set("id", identity, note, even_if_given=True)
        return []
    fractions = [table.filled(n) for n in others if table.share(n, r"^\D?[\d.]+,\d\d?\D{0,2}$")]
    if any(not values.numbers(cells, ",").bad.any() for cells in fractions):
        table.draft.set("decimal", ",", "Cells such as 3,50 look like numbers.")
    return others


def _set_features(table: Sample, proposals: dict[str, Proposal]) -> None:
    if not any(found.settings for found in proposals.values()):
        return
    section = table.draft.section("features")
    for name, (settings, remark) in proposals.items():
        if settings:
            section.set(name, settings, remark)
        else:
            section.offer(name, {"type": "categorical"}, remark)


def _identity(table: Sample, log: Sample, role: str, synonyms: str) -> str:
    own = next(iter(log.draft.get_all(role)), None)
    if own not in log.columns:
        return next(iter(table.columns))
    share, best = log.key_in(table, own, synonyms)
    if not share:
        raise UserError(
            f"No column of {table.table.path} holds the ids in the log's column {own!r}, such as "
            f"{log.filled(own)[0].as_py()!r}. Check the files, or name the columns with "
            f"--set log.{role}=COLUMN --set {role}s.id=COLUMN."
        )
    return best


def _draft_listed(items: Sample, log: Sample, name: str) -> bool:
    """Leaves out what is not on show, and returns whether this column says what is."""
    condition = in_force(items, name, words.UNLISTED, words.UNLISTED_STATES, words.LISTED)
    identity, item = items.draft.get("id"), log.draft.get("item")
    if not condition or identity not in items.columns or item not in log.columns:
        return False
    listed = values.ids(items.columns[identity].filter(items.meets(condition))).values
    try:
        check_catalogue_match(values.ids(log.filled(item)).values.unique(), listed, "")
        items.draft.extend("where", condition, f"Items on show are these, or have no {name!r}.")
    except UserError:  # As where only variants are sold, and only their parents are shown.
        items.draft.offer("where", [condition], "would leave out nearly all the log's items")
    return True


def _holds_releases(items: Sample, name: str) -> bool:
    """Whether it is named so, and most values are dates or epoch times, and not mere years."""
    is_named = has_word(name, words.RELEASE) and not has_word(name, "id")
    if is_named and items.share(name, r"^-?\d{1,7}(\.0+)?$") <= 0.5:
        with suppress(UserError):
            return bool(np.mean(items.times(name) < LATEST) > 0.8)
    return False


def _feature_of(table: Sample, name: str) -> Proposal:
    cells, distinct = table.filled(name), table.distinct(name)
    if _is_vector(table, name):
        return Proposal({"type": "vector"})
    if distinct == 1 or (has_word(name, "row index unnamed") and distinct == len(cells)):
        return _TOO_RARE
    is_link = table.share(name, r"^(\[.{0,20})?(https?://|[\[{]+['\"])") > 0.5
    if is_link or has_word(name.rpartition(".")[0], words.MEDIA):
        return Proposal(None, "links, images and records teach nothing")
    if table.share(name, r"^\d{4}-\d\d-\d\d") > 0.5:
        return Proposal(None, "dates teach nothing, except as `released`")
    if name in table.lists:
        if distinct > len(cells) / 2 and table.share(name, r"(\S+\s+){4}") > 0.5:
            return Proposal({"type": "text"})
        is_rare = distinct > max(20, 0.9 * len(cells))
        return _TOO_RARE if is_rare else Proposal({"type": "multi_hot"})
    if number := _numeric(table, name):
        return number
    if separator := _separator(table, name):
        doubt = "" if separator == "|" else "Make it text if these are not lists."
        return Proposal({"type": "multi_hot", "separator": separator}, doubt)
    if distinct > max(20, len(cells) / 4) and table.share(name, words.PROSE) > 0.5:
        return Proposal({"type": "text"})
    if _varies_within_ids(table, name):
        return Proposal({"type": "multi_hot"}, "An id has several rows, which differ here.")
    return _TOO_RARE if distinct > max(20, len(cells) / 2) else Proposal({"type": "categorical"})


def _is_vector(table: Sample, name: str) -> bool:
    """Equally long lists of numbers with fractions."""
    cells = pc.replace_substring(table.columns[name].drop_null()[:200], JOINT, " ")
    vectors, bad = values.vectors(cells, table.draft.get("decimal"))
    lengths, entries = values.lengths(vectors.drop_null()), vectors.flatten().to_numpy()
    shortest = 2 if name in table.lists else 4
    if bad.mean() > 0.1 or not len(lengths) or not shortest <= lengths.min() == lengths.max():
        return False
    return bool((entries % 1).any()) or has_word(name, "embedding embeddings emb vector vec")


def _numeric(table: Sample, name: str) -> Proposal | None:
    """Numbers that measure something. Codes are named so, or have leading zeros or many digits."""
    is_count = has_word(name, words.COUNT) and words.split(name)[-1] in ("number", "no", "nr")
    if (words.names_an_id(name) or has_word(name, words.CODE)) and not is_count:
        return None
    if table.share(name, r"^0\d") or table.share(name, r"^\d{10,}$") > 0.9:
        return None
    cells = table.filled(name)
    numbers, bad = values.numbers(cells, table.draft.get("decimal"))
    if bad.sum() > len(numbers.drop_null()) / 4 or numbers.null_count == len(numbers):
        return None
    few = table.distinct(name) < 20
    if not bad.any():
        return Proposal({"type": "numeric"}, "Make it categorical if these are codes." * few)
    doubt = f"Cells such as {cells.filter(bad)[0].as_py()[:40]!r} will count as missing."
    is_measure = has_word(name, "price cost weight") or not few
    return Proposal({"type": "numeric", "strict": False}, doubt) if is_measure else None


def _separator(table: Sample, name: str) -> str | None:
    """What joins short parts that recur, as the clauses of a sentence do not."""
    cells = pc.replace_substring_regex(table.filled(name).unique(), r"&#?\w+;", "&")
    for mark in "|;,":
        parts = values.texts(pc.split_pattern(cells, mark).flatten())
        most = 0.8 * len(parts) if mark == "|" else len(cells)
        if len(parts) > 1.2 * len(cells) and pc.count_distinct(parts).as_py() < most:
            return mark
    is_tokens = name.endswith(":token_seq") and table.share(name, r"(\S+ ){8}") < 0.5
    return " " if is_tokens else basket_separator(cells)


def _varies_within_ids(table: Sample, name: str) -> bool:
    ids = table.columns.get(table.draft.get("id"), table.columns[name])
    pairs = pa.table({"id": ids, "value": table.columns[name]}).drop_null()
    return len(pairs.group_by(["id", "value"]).aggregate([])) > 1.05 * len(pairs["id"].unique())
