"""Which columns of the catalogue and the user table are the id, the title and the features."""

import pyarrow as pa

from configs.errors import UserError
from towerline.init.features import Proposal, feature_of
from towerline.init.log import ITEMS, USERS, taken
from towerline.init.names import has_word, named
from towerline.init.sample import Sample
from towerline.init.times import holds_times, pin_time_format
from transforms.reading import values

_TITLES = (
    "title name product_name item_name product_title item_title movie_title prod_name track_name "
    "headline description"
)
_YEARS = "released release_year release_date year published publication_year"
_RELEASES = (
    "released release published publish publication pubdate created creation launch launched "
    "added listed posted uploaded upload available premiere aired"
)
_STOCK = (
    "in_stock instock stock available availability is_available inventory inventory_quantity "
    "stock_quantity stock_status out_of_stock sold_out"
)
_PROPERTIES = "property key attribute field feature variable name property_name attribute_name"


def draft_catalogue(items: Sample, log: Sample) -> None:
    draft = items.draft
    others = _described(items, log, "item", ITEMS)
    scalars = [name for name in others if name not in items.lists]
    titles = named(scalars, _TITLES)
    if titles:
        draft.set("title", titles[0])
    dated = [n for n in scalars if has_word(n, _RELEASES) and not has_word(n, "id")]
    dated = [name for name in dated if holds_times(items, name)]
    years = [name for name in named(scalars, _YEARS) + titles if _holds_years(items, name)]
    if dated:
        dated.sort(key=lambda name: has_word(name, "created creation added"))
        draft.set("released", dated[0])
        pin_time_format(items, dated[0])
    elif years:
        draft.set("released", years[0])
    if stock := named(set(scalars) - set(dated), _STOCK):
        draft.set("filters", stock, "Requests can filter by these, and the model ignores them.")
    features = {name: feature_of(items, name) for name in others if name not in dated + stock}
    _set_features(items, features | {name: Proposal({"type": "text"}) for name in titles})


def draft_users(users: Sample, log: Sample) -> None:
    personal = Proposal(None, "names and addresses teach nothing")
    features = {name: feature_of(users, name) for name in _described(users, log, "user", USERS)}
    is_text = {name for name, found in features.items() if found.settings == {"type": "text"}}
    _set_features(users, features | dict.fromkeys(is_text, personal))


def _described(table: Sample, log: Sample, role: str, synonyms: str) -> list[str]:
    """Proposes the id and the decimal mark, and returns the columns that may be features."""
    identity = table.draft.get("id") or _identity(table, log, role, synonyms)
    table.draft.set("id", identity)
    # Where the log is its own catalogue, who bought an item is the answer and not a feature.
    others = [name for name in table.columns if name not in {identity, *taken(log)}]
    keys, cells = named(others, _PROPERTIES), named(others, "value val property_value")
    if keys and cells and identity in table.columns and table.distinct(identity) < len(table):
        note = (
            f"This table has a row for each {keys[0]!r} of an id, so no features are proposed. "
            f"Pivot it to one row an id, with a column of {cells[0]!r} for each {keys[0]!r}."
        )
        table.draft.set("id", identity, note, even_if_given=True)
        return []
    if not table.table.decimal and any(_has_decimal_commas(table.filled(n)) for n in others):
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
    fitting = [own, *named(table.columns, f"id {synonyms}")]
    shares = {name: log.overlap(own, cells) for name, cells in table.columns.items()}
    best = max(shares, key=lambda name: (shares[name] > 0 and name in fitting, shares[name]))
    if not shares[best]:
        raise UserError(
            f"No column of {table.table.path} holds the ids in the log's column {own!r}, such as "
            f"{log.filled(own)[0].as_py()!r}. Check the files, or name the columns with "
            f"--set log.{role}=COLUMN --set {role}s.id=COLUMN."
        )
    return best


def _holds_years(items: Sample, name: str) -> bool:
    return values.mask(values.years(items.filled(name)).is_valid()).mean() > 0.8


def _has_decimal_commas(cells: pa.Array) -> bool:
    fractions = values.matches(cells, r"^\D?[\d.]+,\d\d?\D{0,2}$")
    return bool(fractions.any() and not values.numbers(cells, ",").bad.any())
