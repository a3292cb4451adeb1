"""Refuses a malformed or oversized request inside the graph, with a message that names its inputs.

TF Serving does not compare what it is sent with a signature's shapes.
"""

from collections.abc import Collection

import numpy as np
import tensorflow as tf

from configs.conditions import MAX_CONDITIONS
from configs.sections.serving import MAX_CELLS, MAX_K, MAX_TEXT, MAX_WIDTH
from trainer.export.graph import provided
from transforms.served import EVENT_TYPES

Tensors = dict[str, tf.Tensor]
Specs = dict[str, tf.TensorSpec]
FEWER_ROWS = "Send fewer rows at a time."


def checked(request: Tensors, specs: Specs, most_rows: int, texts: Collection[str]) -> Tensors:
    """The same inputs, which no op can read until they have passed. One `k` serves every row.

    `texts` are the inputs that are cut into words, each of which takes far more than its bytes.
    """
    ranks = {name: spec.shape.rank for name, spec in specs.items()}
    forms = {1: "one value for each row, of shape [B]", 2: "a list for each row, of shape [B, ?]"}
    given = tf.stack([tf.raw_ops.Rank(input=request[name]) for name in ranks])
    messages = [f"`{name}` must hold {forms[rank]}." for name, rank in ranks.items()]
    with tf.control_dependencies([_refuse(given != list(ranks.values()), messages)]):
        sizes = tf.concat([tf.raw_ops.Shape(input=request[name]) for name in ranks], 0)

    # Each rule holds one size between two others. The constants follow the request's own sizes.
    first = next(iter(ranks))
    rows = dict(zip(ranks, np.cumsum([0, *ranks.values()]).tolist(), strict=False))
    zero, one, longest, widest, any_size, fitting = sum(ranks.values()) + np.arange(6)
    rules = {
        "The request has no rows.": (one, 0, any_size),
        f"The request has more than {most_rows:,} rows. {FEWER_ROWS}": (zero, 0, longest),
    }
    for name in ranks:
        if name not in (first, "k"):
            rules[f"`{name}` and `{first}` must have the same number of rows."] = (0, rows[name], 0)
        if ranks[name] == 2:
            too_wide = f"`{name}` holds more than {MAX_WIDTH:,} entries a row."
            rules[too_wide] = (zero, rows[name] + 1, widest)
            rules[_too_many(f"`{name}`")] = (zero, rows[name] + 1, fitting)
    for items, events in EVENT_TYPES.items():
        if {items, events} <= ranks.keys():
            unaligned = f"`{events}` must have one entry for each of `{items}`, padding included."
            rules[unaligned] = (rows[items] + 1, rows[events] + 1, rows[items] + 1)
    batch = tf.gather(sizes, 0)
    width = MAX_CELLS // tf.maximum(batch, [1])
    sizes = tf.concat([sizes, [0, 1, most_rows, MAX_WIDTH, tf.int32.max], width], 0)
    low, size, high = tf.unstack(tf.gather(sizes, np.transpose(list(rules.values()))))
    broken, messages = (size < low) | (size > high), list(rules)

    with tf.control_dependencies([sizes]):  # Only now are the ranks known to be right.
        more = _text_faults({name: request[name] for name in texts})
        if "require" in ranks:
            more |= _filter_faults(request["k"], request["require"], first, batch, width)
    if more:
        broken, messages = tf.concat([broken, tf.stack(list(more.values()))], 0), [*rules, *more]
    with tf.control_dependencies([_refuse(broken, messages)]):
        return dict(zip(request, tf.identity_n(list(request.values())), strict=True))


def bounded(width: tf.Tensor, rows: tf.Tensor, name: str) -> tf.Tensor:
    """The `width` of a list that the model makes for each row, unless that is too much in all."""
    fits = tf.cast(width, tf.int64) * tf.cast(rows, tf.int64) <= MAX_CELLS
    return provided(fits, _too_many(name), width)


def _too_many(name: str) -> str:
    return f"{name} would hold over {MAX_CELLS:,} entries, padding included. {FEWER_ROWS}"


def _text_faults(texts: Tensors) -> Tensors:
    """Whether each fault is there, by its message."""
    faults = {}
    for name, text in texts.items():
        size = tf.reduce_sum(tf.cast(tf.strings.length(text), tf.int64))
        faults[f"`{name}` holds more than {MAX_TEXT:,} bytes of text in all."] = size > MAX_TEXT
    return faults


def _filter_faults(
    k: tf.Tensor, require: tf.Tensor, first: str, rows: tf.Tensor, width: tf.Tensor
) -> Tensors:
    is_uneven = (tf.size(k) != 1) & (tf.size(k) != rows)
    is_many = tf.reduce_any(tf.reduce_sum(tf.cast(require != "", tf.int32), 1) > MAX_CONDITIONS)
    return {
        f"`k` and `{first}` must have the same number of rows.": is_uneven,
        f"`k` must be from 0 to {MAX_K:,}.": tf.reduce_any((k < 0) | (k > MAX_K)),
        _too_many("With this `k`, the answer"): tf.reduce_any(k > width),
        f"`require` holds more than {MAX_CONDITIONS} conditions a row.": is_many,
    }


def _refuse(broken: tf.Tensor, messages: list[str]) -> tf.Operation:
    """Fails with the message of the first rule that is broken."""
    message = tf.gather(messages, tf.argmax(broken))
    return tf.raw_ops.Assert(condition=~tf.reduce_any(broken), data=[message])
