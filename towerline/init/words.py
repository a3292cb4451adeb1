"""The table of words by which `init` knows columns and their values, and how a name fits them."""

import re
from collections.abc import Iterable

# Names of columns. Of two words in a row of the table, the earlier is the surer.
USER = """user uid customer household member visitor client account profile subscriber shopper
    buyer reviewer listener viewer reader player person cust email user_pseudo anonymous cookie
    distinct distinct_id device_id customer_unique"""
ITEM = """item iid product sku stock parent_asin asin article aid movie film video track song book
    isbn game content listing post recipe course episode business venue variant lineitem artist
    page doc app target destination"""
SEED = "seed seed_item playing current_item source_item from_item"
VISIT = "session user_session visit"
ORDER = "basket order invoice cart transaction receipt increment"
LABEL = "label clicked click"
EVENT = """event event_type events_type event_name action action_type behavior behaviour
    behavior_type behaviour_type interaction interaction_type activity"""
STATUS = "status state visibility lifecycle"
LISTED = "published active enabled visible online status"
AMOUNT = "reward rating score stars quantity qty plays play_count watch_seconds watch_time weight"
TRAIT = """year price amount total count sold seconds type category country city currency device
    platform agent rank position event action behavior behaviour activity status state"""
TIME = "timestamp timestamps datetime ts time times at date dates dt day dat when"
OTHER_TIME = """updated modified received sent loaded ingested exported synced previous first last
    signup joined registered registration login birth published release released end due paid
    payment ship shipped shipping shipment dispatch dispatched delivered delivery fulfilled
    completed approved cancelled canceled refunded returned expiry expires estimated"""
DURATION = "duration length elapsed spent watch watched play played bookmark"
TITLE = """title name product_name item_name product_title item_title movie_title prod_name
    track_name headline description"""
YEAR = "released release_year release_date year published publication_year"
RELEASE = """released release published publish publication pubdate created creation launch
    launched added listed posted uploaded upload available premiere aired"""
STOCK = """in_stock instock stock available availability inventory inventory_quantity
    stock_quantity stock_status out_of_stock sold_out"""
PROPERTY = "property key attribute field feature variable name property_name attribute_name"
CODE = "zip zipcode postcode isbn ean upc gtin barcode phone category type brand"
COUNT = "rating ratings review reviews vote votes num count total sold sales page pages"
MEDIA = "image images img video videos thumb thumbnail photo photos picture pictures"
FILLER = "was has at on date time flag order item product qty"
ONE_STATE = r"\w+(?<!able)|supplemental .*"  # A name without its filler, such as `refunded`.

# States that a condition names although the sample lacks them, as tomorrow's file may not.
VOID_STATES = "cancelled canceled refunded failed voided declined"
UNLISTED_STATES = "draft archived hidden private unlisted inactive disabled deleted"

# Values, as patterns that are looked for in their words.
LIKING = "view|click|cart|basket|buy|purchas|order|like|play|watch|^pv$|^fav|wish|transaction"
IN_FORCE = "sale|complet|paid|ship|deliver|process|succe|active|publish|visible|enabled|live"
NO_LIKING = (
    r"^(?!(not?|non|partial\w*) ?(re|cancel)).*(remov|delet|refund|\breturn(ed|s)?\b|cancel|fail"
    r"|\bvoid|declin|reject|fraud|charge ?back|trash|draft|\bun(lik|follow|subscrib|sav|fav|avail)"
    r"|skip|hidden|block(ed)?\b|dismiss|impress|exposure|\b(shown|served|displayed)\b|item ?list"
    r"|\blist ?view|view (list|promotion|search)|^supplemental)"
)
UNLISTED = (
    r"draft|archiv|hidden|(not |in|un)(visible|active|publish|listed)|private|disabl|deactivat"
    r"|delet|remov|trash|discontinu|delist|retired|^pending"
)
EMAIL = r"^[^@\s]+@[^@\s]+\.\pL+$"
PERSONAL = rf"{EMAIL}|^\d{{1,3}}(\.\d{{1,3}}){{3}}$"  # or an IP address
PROSE = r"\pL\s+\S|\p{Han}|\p{Thai}"

_SUFFIXES = {"id", "ids", "no", "nr", "number", "code", "key", "uuid", "uri", "idx", "hash"}
_IDS_THEMSELVES = {"sku", "skus", "asin", "isbn", "uid", "iid", "aid", "email", "user", "item"}
_MARKS = r":(token|float)(_seq)?$|\(s\)|^[Ii]s[_ ]|^is(?=[A-Z])"  # RecBole's types come first.
_BREAKS = r"(?<=[a-z])(?=[A-Z]|name$)|(?<=[a-z]{3})(?<!pa)(?<!val)(?=id$)|(?<=isbn|gtin|.ean)(?=\d)"


def split(name: str) -> list[str]:
    """`CustomerID`, `customer_id` and `customer_id:token` are all [customer, id]."""
    return re.findall(r"[^\W_]+", re.sub(_BREAKS, " ", re.sub(_MARKS, "", name)).lower())


def has_word(name: str, *words: str) -> bool:
    return not set(" ".join(words).split()).isdisjoint(split(name))


def names_an_id(name: str) -> bool:
    return bool(_SUFFIXES & set(split(name)[-1:]))


def fit(name: str, words: str) -> float:
    """From 0.45 to 1 for one of these words, perhaps in the plural or as an id, and else 0.

    An id may also have words in front, as `click_article_id` has.
    """
    order = words.split()
    is_id = names_an_id(name) or bool(_IDS_THEMSELVES & set(split(name)[-1:]))
    stem, own = _stem(name), _stem(name.rpartition(".")[2])
    for ending in [stem[at:] for at in range(len(stem))] if is_id else [stem, own]:
        spellings = ("_".join(ending), "_".join(ending).removesuffix("s"))
        if known := [order.index(each) for each in spellings if each in order]:
            doubts = (not is_id) + (ending not in (stem, own))
            ties = 0.001 * (not names_an_id(name)) + 0.0001 * len(stem)
            return 1 - 0.2 * doubts - 0.15 * known[0] / len(order) - ties
    return 0.0


def named(names: Iterable[str], words: str) -> list[str]:
    """The names that fit, best first."""
    return sorted((n for n in names if fit(n, words)), key=lambda name: -fit(name, words))


def _stem(name: str) -> list[str]:
    words = split(name)
    return words[:-1] if names_an_id(name) and len(words) > 1 else words
