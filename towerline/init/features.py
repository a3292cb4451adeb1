"""What type of feature a column of the catalogue or the user table makes."""

from typing import Any, NamedTuple

import pyarrow as pa
import pyarrow.compute as pc

from towerline.init.names import has_word, names_an_id, words_of
from towerline.init.sample import JOINT, Sample
from transforms.reading import values

_ROW_NUMBERS = {"row", "index", "unnamed"}
_CODES = "zip zipcode postcode isbn ean upc gtin barcode phone category type brand"
_COUNTS = "rating ratings review reviews vote votes num count total sold sales page pages"
_MEDIA = "image images img video videos thumb thumbnail photo photos picture pictures"
_PROSE = r"\pL\s+\S|\p{Han}|\p{Thai}"


class Proposal(NamedTuple):
    """A feature's settings and what is unsure about them, or no settings and the reason."""

    settings: dict[str, Any] | None
    remark: str = ""


_TOO_RARE = Proposal(None, "too few rows share a value, or all do")


def feature_of(table: Sample, name: str) -> Proposal:
    cells, distinct = table.filled(name), table.distinct(name)
    if _is_vector(table, name):
        return Proposal({"type": "vector"})
    if distinct == 1 or (_ROW_NUMBERS & set(words_of(name)[:1]) and distinct == len(cells)):
        return _TOO_RARE
    parent = name.rpartition(".")[0]
    if has_word(parent, _MEDIA) or table.share(name, r"^(\[.{0,20})?(https?://|[\[{]+['\"])") > 0.5:
        return Proposal(None, "links, images and records teach nothing")
    if table.share(name, r"^\d{4}-\d\d-\d\d") > 0.5:
        return Proposal(None, "dates teach nothing, except as `released`")
    if name in table.lists:
        if distinct > len(cells) / 2 and table.share(name, r"(\S+\s+){4}") > 0.5:
            return Proposal({"type": "text"})
        return (
            _TOO_RARE if distinct > max(20, 0.9 * len(cells)) else Proposal({"type": "multi_hot"})
        )
    if number := _numeric(table, name):
        return number
    for separator in "|;, ":
        if _is_joined(table, name, separator):
            doubt = "" if separator == "|" else "Make it text if these are not lists."
            return Proposal({"type": "multi_hot", "separator": separator}, doubt)
    if distinct > max(20, len(cells) / 4) and table.share(name, _PROSE) > 0.5:
        return Proposal({"type": "text"})
    if _varies_within_ids(table, name):
        return Proposal(
            {"type": "multi_hot"}, "An id has several rows, which differ in this column."
        )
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
    is_count = has_word(name, _COUNTS) and words_of(name)[-1] in ("number", "no", "nr")
    if (names_an_id(name) or has_word(name, _CODES)) and not is_count:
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


def _is_joined(table: Sample, name: str, separator: str) -> bool:
    """Whether the parts recur, and in any order, as the words of a name or a sentence do not."""
    cells = pc.replace_substring_regex(table.filled(name).unique(), r"&#?\w+;", "&")
    lists = pc.split_pattern(cells, separator)
    parts = pc.utf8_trim_whitespace(lists.flatten())
    distinct = pc.count_distinct(parts).as_py()
    if len(parts) <= 1.2 * len(cells) or distinct >= 0.8 * len(parts):
        return False
    if separator == "|":
        return True
    if separator == " " and name.endswith(":token_seq"):
        return len(parts) < 8 * len(cells)
    first = pc.utf8_trim_whitespace(
        pc.list_element(lists.filter(values.lengths(lists) > 1), 0)
    ).unique()
    later = pc.utf8_trim_whitespace(pc.list_slice(lists, 1).flatten())
    moves = values.mask(pc.is_in(first, later)).mean() > 0.5
    if separator == " ":
        return moves and distinct <= min(len(cells), 50)
    return pc.mean(pc.utf8_length(parts)).as_py() < 30 and (moves or distinct < len(cells))


def _varies_within_ids(table: Sample, name: str) -> bool:
    ids = table.columns.get(table.draft.get("id"))
    if ids is None:
        return False
    pairs = pa.table({"id": ids, "value": table.columns[name]}).drop_null()
    distinct = len(pairs.group_by(["id", "value"]).aggregate([]))
    return distinct > 1.05 * pc.count_distinct(pairs["id"]).as_py()
