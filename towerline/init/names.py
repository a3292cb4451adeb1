"""What a column's name suggests."""

import re
from collections.abc import Iterable

_SUFFIXES = {"id", "ids", "no", "nr", "number", "code", "key", "uuid", "idx", "hash"}
_IDS_THEMSELVES = {"sku", "skus", "asin", "isbn", "uid", "iid", "aid", "email", "user", "item"}
_TYPED = re.compile(r":(token|float)(_seq)?$")  # RecBole's headers


def words_of(name: str) -> list[str]:
    """`CustomerID`, `customer_id` and `customer_id:token` are all [customer, id]."""
    breaks = (
        r"(?<=[a-z])(?=[A-Z])|(?<=[a-z]{3})(?<!pa)(?<!val)(?=id$)|(?<=isbn)|(?<=gtin|.ean)(?=\d)"
    )
    return re.findall(r"[^\W_]+", re.sub(breaks, " ", _TYPED.sub("", name)).lower())


def has_word(name: str, words: str) -> bool:
    return not set(words.split()).isdisjoint(words_of(name))


def names_an_id(name: str) -> bool:
    return bool(_SUFFIXES & set(words_of(name)[-1:]))


def named(names: Iterable[str], synonyms: str) -> list[str]:
    """The names that are one of these, perhaps in the plural or with a suffix such as id.

    An id may also have words in front, as `click_article_id` has. The best come first.
    """
    order = synonyms.split()
    ranks = {}
    for name in names:
        is_id = names_an_id(name) or bool(_IDS_THEMSELVES & set(words_of(name)[-1:]))
        stem, own = _stem(name), _stem(name.rpartition(".")[2])
        endings = [stem[at:] for at in range(len(stem))] if is_id else [stem, own]
        for words in endings:
            spellings = ("_".join(words), "_".join(words).removesuffix("s"))
            if known := [order.index(each) for each in spellings if each in order]:
                doubts = (not is_id) + (words not in (stem, own))
                ranks[name] = (doubts, known[0], not names_an_id(name), len(stem))
                break
    return sorted(ranks, key=ranks.__getitem__)


def _stem(name: str) -> list[str]:
    words = words_of(name)
    return words[:-1] if names_an_id(name) and len(words) > 1 else words
