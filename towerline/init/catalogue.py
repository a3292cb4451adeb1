"""Which of a catalogue's columns is the id, and what type of feature each other one makes."""

import pyarrow as pa
import pyarrow.compute as pc

from configs.errors import UserError
from towerline.init.log import ITEMS, ROLES
from towerline.init.sample import Sample, names_an_id, words_of
from transforms.reading import values

_TITLES = "title name product_name item_name product_title headline description"
_RELEASES = "released release_year release_date year published publication_year"
_ROW_NUMBERS = {"row", "index", "unnamed"}
_CODES = {"zip", "zipcode", "postcode", "isbn", "ean", "upc", "category", "type", "brand"}


def draft_catalogue(items: Sample, log: Sample) -> None:
    draft = items.draft
    identity = _identity(items, log)
    draft.set("id", identity)
    # Where the log is its own catalogue, who bought an item is the answer and not a feature.
    roles = {identity, *(log.draft.get(role) for role in ROLES)}
    others = [name for name in items.columns if name not in roles]
    if not items.table.decimal and any(_has_decimal_commas(items.filled(name)) for name in others):
        draft.set("decimal", ",", "Cells such as 3,50 look like numbers.")
    titles = items.named(_TITLES, others)
    if titles:
        draft.set("title", titles[0])
    for name in items.named(_RELEASES, others) + titles:
        if values.mask(values.years(items.filled(name)).is_valid()).mean() > 0.8:
            draft.set("released", name)
            break
    features = {name: _feature(items, name, name in titles) for name in others}
    if any(features.values()):
        section = draft.section("features")
        for name, feature in features.items():
            if feature:
                section.set(name, *feature)
            else:
                section.offer(
                    name, {"type": "categorical"}, "too few items share a value, or all do"
                )


def _identity(items: Sample, log: Sample) -> str:
    item = log.draft.get("item")
    if items.draft.get("id") or item not in log.columns:
        return items.draft.get("id") or next(iter(items.columns))
    named = [item, *items.named(f"id {ITEMS}")]
    shares = {name: log.overlap(item, cells) for name, cells in items.columns.items()}
    best = max(shares, key=lambda name: (shares[name] > 0 and name in named, shares[name]))
    if not shares[best]:
        raise UserError(
            f"No column of {items.table.path} holds the ids in the log's column {item!r}, such as "
            f"{log.filled(item)[0].as_py()!r}. Check the files, or name the columns with "
            "--set log.item=COLUMN --set items.id=COLUMN."
        )
    return best


def _has_decimal_commas(cells: pa.Array) -> bool:
    fractions = values.matches(cells, r"^\D?[\d.]+,\d\d?\D{0,2}$")
    return bool(fractions.any() and not values.numbers(cells, ",").bad.any())


def _feature(items: Sample, name: str, is_title: bool) -> tuple[dict[str, str], str] | None:
    """A feature's settings and what is unsure about them. None where it would teach nothing."""
    cells, distinct = items.filled(name), items.distinct(name)
    if _ROW_NUMBERS & set(words_of(name)[:1]) and distinct == len(cells):
        return None
    if is_title:
        return {"type": "text"}, ""
    if distinct == 1 or values.matches(cells, r"^(https?://|\d{4}-\d\d-\d\d)").mean() > 0.5:
        return None
    if name in items.lists or values.matches(cells, r"^\[.*\]$").mean() > 0.9:
        return {"type": "multi_hot"}, ""
    is_code = names_an_id(name) or bool(_CODES & set(words_of(name)))
    numeric = not values.numbers(cells, items.draft.get("decimal")).bad.any()
    if numeric and not is_code and not values.matches(cells, r"^0\d").any():
        return {"type": "numeric"}, "Make it categorical if these are codes." * (distinct < 20)
    for separator in "|;,":
        parts = pc.utf8_trim_whitespace(pc.split_pattern(cells.unique(), separator).flatten())
        joined = len(parts) > 1.2 * distinct and pc.count_distinct(parts).as_py() < 0.8 * len(parts)
        if joined and pc.mean(pc.utf8_length(parts)).as_py() < 30:
            doubt = "" if separator == "|" else "Make it text if these are not lists."
            return {"type": "multi_hot", "separator": separator}, doubt
    varied = distinct > max(20, len(cells) / 4)
    if varied and values.matches(cells, r"\pL\s+\S|\p{Han}|\p{Thai}").mean() > 0.5:
        return {"type": "text"}, ""
    if _varies_within_items(items, name):
        return {"type": "multi_hot"}, "Items have several rows, which differ in this column."
    return None if distinct > max(20, len(cells) / 2) else ({"type": "categorical"}, "")


def _varies_within_items(items: Sample, name: str) -> bool:
    ids = items.columns.get(items.draft.get("id"))
    if ids is None:
        return False
    pairs = pa.table({"id": ids, "value": items.columns[name]}).drop_null()
    distinct = len(pairs.group_by(["id", "value"]).aggregate([]))
    return distinct > 1.05 * pc.count_distinct(pairs["id"]).as_py()
