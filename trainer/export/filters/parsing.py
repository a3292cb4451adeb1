"""Reads the conditions of a request inside the graph, by the grammar of `log.where`."""

import numpy as np
import tensorflow as tf

from configs.conditions import BARE, CONNECTIVE, SIGNS, SYNONYMS, VALUE
from configs.sections.serving import MAX_TEXT
from trainer.export.filters.attributes import CODES, TEXT, TIME, field, hashed, ordered, spelled
from trainer.export.filters.inverted import Conditions, InvertedIndex, below, paired
from trainer.export.graph import provided
from trainer.ops.ranges import column

_PARTS = rf"(?s)^(.+?)(?:({SIGNS})|( not in| in) ?[\[(])(.+)$"
_ONE = rf"""\s*(?:"[^"]*"|'[^']*'|{BARE})\s*"""
_SEPARATOR = "\x1f"
_LOWEST, _FIRST, _NEXT, _HIGHEST = range(4)
_BOUNDS = {  # Among the codes of a column: the lowest, the value's first, the next, the highest.
    "in": (_FIRST, _NEXT),
    "not in": (_FIRST, _NEXT),
    "<": (_LOWEST, _FIRST),
    "<=": (_LOWEST, _NEXT),
    ">": (_NEXT, _HIGHEST),
    ">=": (_FIRST, _HIGHEST),
}
_OPERATORS = SYNONYMS | {name: name for name in _BOUNDS}
_UNREADABLE = (
    "cannot be read. Give one condition an entry, such as `price<20`, `genres!=Drama` or "
    "`genres in [Comedy, War]`. Put quotes around a value with a comma, `and` or `or` in it."
)
_UNKNOWN = "names no column that a filter can use. Add it to `items.filters`, or use one of:"
_INCOMPARABLE = "needs a number, or a date like 2024-01-31, and a column that holds such values."
_TOO_LONG = f"`require` holds more than {MAX_TEXT:,} bytes of distinct conditions."
_matches, _replaced = tf.strings.regex_full_match, tf.strings.regex_replace


def parse(require: tf.Tensor, index: InvertedIndex) -> Conditions:
    """The conditions in `require` [B, ?]. One that cannot be applied fails the request."""
    text, by_row = _distinct(require)
    name, operator, listed, readable = _split(text)

    # `name=value` needs no quotes, whatever it holds, where some item has that very value.
    plain_name, plain = (_replaced(text, r"(?s)^([^=]*)=(.*)$", part) for part in (r"\1", r"\2"))
    key = field(_position(plain_name, index.columns), TEXT) + hashed(spelled(plain))
    exists = below(index.keys, key) < below(index.keys, key, or_equal=True)
    is_plain = exists & _matches(text, r"(?s)[^=]*=\s*\S.*")
    columns = _position(tf.where(is_plain, plain_name, name), index.columns)
    operator = _position(tf.where(is_plain, "=", operator), list(_OPERATORS))
    listed = tf.where(is_plain, tf.strings.join([_SEPARATOR, plain]), listed)

    places, pieces, _ = tf.raw_ops.StringSplitV2(input=listed, sep=_SEPARATOR)
    owners, turn = tf.unstack(places, axis=1)
    given = tf.where(turn > 0)  # Each value follows a separator.
    owners, pieces = tf.gather_nd(owners, given), tf.strings.strip(tf.gather_nd(pieces, given))
    ranges, comparable = _ranges(
        pieces, tf.gather(columns, owners), tf.gather(operator, owners), index
    )

    incomparable = tf.math.unsorted_segment_sum(
        tf.cast(~comparable, tf.int32), owners, tf.size(text)
    )
    known = tf.strings.reduce_join(index.columns, separator=" ")
    _refuse(
        text,
        [
            (~(readable | is_plain), _UNREADABLE),
            (columns == 0, tf.strings.join([_UNKNOWN, known])),
            (incomparable > 0, _INCOMPARABLE),
        ],
    )
    negated = tf.gather([name == "not in" for name in _OPERATORS.values()], operator)
    return Conditions(by_row, tf.cast(columns, tf.int32), negated, _bounds(owners, ranges))


def _distinct(require: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
    """The distinct conditions, as rows often share theirs, and `Conditions.by_row`."""
    cells = tf.where(require != "")
    text, numbers = tf.unique(tf.gather_nd(require, cells))
    by_row = tf.scatter_nd(cells, numbers + 1, tf.shape(require, tf.int64)) - 1
    most = tf.reduce_max(tf.reduce_sum(tf.cast(by_row >= 0, tf.int32), 1))
    fits = tf.reduce_sum(tf.cast(tf.strings.length(text), tf.int64)) <= MAX_TEXT
    return provided(fits, _TOO_LONG, text), tf.math.top_k(by_row, most).values


def _bounds(owners: tf.Tensor, ranges: tf.Tensor) -> tf.Tensor:
    """`Conditions.bounds`. Only a value that is listed twice makes ranges overlap."""
    starts, ends = tf.unstack(paired(owners, ranges))
    holding = tf.where(starts < ends)
    bounds = tf.concat([tf.unique(tf.gather_nd(side, holding)).y for side in (starts, ends)], 0)
    return -tf.math.top_k(-bounds, tf.size(bounds)).values


def _split(text: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor, tf.Tensor, tf.Tensor]:
    """Each condition's column, its operator, its values after separators, and whether it is one."""
    name, operator, right = (_replaced(text, _PARTS, part) for part in (r"\1", r"\2\3", r"\4"))
    name, operator = _replaced(name, r"^[\s\"'`]+|[\s\"'`]+$", ""), tf.strings.strip(operator)
    right = tf.strings.strip(right)
    is_list = _matches(operator, ".*in")
    readable = _matches(text, _PARTS) & tf.where(
        is_list,
        _matches(right, rf"{_ONE}(,{_ONE})*,?[\])]"),
        _matches(right, rf"{_ONE},?"),
    )
    right = tf.where(is_list, _replaced(right, r"[\])]$", ""), right)
    readable &= ~_matches(_replaced(right, VALUE, r"\3,"), rf"(?is).*{CONNECTIVE}.*")
    return name, operator, _replaced(right, VALUE, _SEPARATOR + r"\1\2\3"), readable


def _ranges(
    text: tf.Tensor, columns: tf.Tensor, operator: tf.Tensor, index: InvertedIndex
) -> tuple[tf.Tensor, tf.Tensor]:
    """[2, n]: the terms that each value asks for. Also whether it suits its column."""
    kind, number = ordered(text)
    compares = tf.gather([not name.endswith("in") for name in _OPERATORS.values()], operator)
    is_text = ~(compares | (kind == TIME))
    base = field(columns, tf.where(is_text, np.int64(TEXT), kind))
    code = hashed(spelled(text))
    first, after = (
        tf.cast(below(index.numbers, number, equal), tf.int64) for equal in (False, True)
    )
    codes = [0 * code, tf.where(is_text, code, first), tf.where(is_text, code + 1, after)]
    keys = tf.stack([*codes, codes[0] + CODES], 1) + column(base)
    terms = tf.reshape(below(index.keys, keys), [-1, 4])
    bounds = tf.gather([_BOUNDS[name] for name in _OPERATORS.values()], operator)
    lowest, _, _, highest = tf.unstack(terms, axis=1)
    comparable = ~compares | ((kind != TEXT) & (lowest < highest))
    return tf.transpose(tf.gather(terms, bounds, batch_dims=1)), comparable


def _refuse(text: tf.Tensor, faults: list[tuple[tf.Tensor, object]]) -> None:
    """Fails the request with the first fault of its first faulty condition."""
    found = tf.where(tf.stack([holds for holds, _ in faults], 1))
    which, why = tf.unstack(found, axis=1)
    shown = tf.strings.unicode_transcode(tf.gather(text, which), "UTF-8", "UTF-8")
    shown, reasons = tf.strings.substr(shown, 0, 200, unit="UTF8_CHAR"), [r for _, r in faults]
    messages = tf.strings.join(["`require`: `", shown, "` ", tf.gather(tf.stack(reasons), why)])
    tf.raw_ops.Assert(condition=tf.size(which) == 0, data=[messages[:1]])


def _position(names: tf.Tensor, known: tf.Tensor | list[str]) -> tf.Tensor:
    """Where each name stands among the `known` ones, or 0."""
    return tf.argmax(tf.equal(column(names), known), 1)
