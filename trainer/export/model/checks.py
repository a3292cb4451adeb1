"""Refuses a malformed request inside the graph, with a message that names its inputs.

TF Serving does not compare what it is sent with a signature's shapes.
"""

import numpy as np
import tensorflow as tf

from configs.conditions import MAX_CONDITIONS
from configs.sections.serving import MAX_K, MAX_WIDTH
from transforms.served import EVENT_TYPES

Tensors = dict[str, tf.Tensor]
Specs = dict[str, tf.TensorSpec]


def checked(request: Tensors, specs: Specs) -> Tensors:
    """The same inputs, which no op can read until they have passed. One `k` serves every row."""
    ranks = {name: spec.shape.rank for name, spec in specs.items()}
    forms = {1: "one value for each row, of shape [B]", 2: "a list for each row, of shape [B, ?]"}
    given = tf.stack([tf.raw_ops.Rank(input=request[name]) for name in ranks])
    messages = [f"`{name}` must hold {forms[rank]}." for name, rank in ranks.items()]
    with tf.control_dependencies([_refuse(given != list(ranks.values()), messages)]):
        sizes = tf.concat([tf.raw_ops.Shape(input=request[name]) for name in ranks], 0)

    # Each rule holds one size between two others. The constants follow the request's own sizes.
    first = next(iter(ranks))
    rows = dict(zip(ranks, np.cumsum([0, *ranks.values()]).tolist(), strict=False))
    zero, one, widest, any_size = sum(ranks.values()) + np.arange(4)
    rules = {"The request has no rows.": (one, 0, any_size)}
    for name in ranks:
        if name not in (first, "k"):
            rules[f"`{name}` and `{first}` must have the same number of rows."] = (0, rows[name], 0)
        if ranks[name] == 2:
            too_wide = f"`{name}` holds more than {MAX_WIDTH:,} entries a row."
            rules[too_wide] = (zero, rows[name] + 1, widest)
    for items, events in EVENT_TYPES.items():
        if {items, events} <= ranks.keys():
            unaligned = f"`{events}` must have one entry for each of `{items}`, padding included."
            rules[unaligned] = (rows[items] + 1, rows[events] + 1, rows[items] + 1)
    sizes = tf.concat([sizes, [0, 1, MAX_WIDTH, tf.int32.max]], 0)
    low, size, high = tf.unstack(tf.gather(sizes, np.transpose(list(rules.values()))))
    broken, messages = (size < low) | (size > high), list(rules)

    if "require" in ranks:
        with tf.control_dependencies([sizes]):  # Only now are the ranks known to be right.
            more = _filter_faults(request["k"], request["require"], first, tf.gather(sizes, 0))
        broken, messages = tf.concat([broken, tf.stack(list(more.values()))], 0), [*rules, *more]
    with tf.control_dependencies([_refuse(broken, messages)]):
        return dict(zip(request, tf.identity_n(list(request.values())), strict=True))


def _filter_faults(k: tf.Tensor, require: tf.Tensor, first: str, rows: tf.Tensor) -> Tensors:
    """Whether each fault is there, by its message."""
    is_uneven = (tf.size(k) != 1) & (tf.size(k) != rows)
    is_many = tf.reduce_any(tf.reduce_sum(tf.cast(require != "", tf.int32), 1) > MAX_CONDITIONS)
    return {
        f"`k` and `{first}` must have the same number of rows.": is_uneven,
        f"`k` must be from 0 to {MAX_K:,}.": tf.reduce_any((k < 0) | (k > MAX_K)),
        f"`require` holds more than {MAX_CONDITIONS} conditions a row.": is_many,
    }


def _refuse(broken: tf.Tensor, messages: list[str]) -> tf.Operation:
    """Fails with the message of the first rule that is broken."""
    message = tf.gather(messages, tf.argmax(broken))
    return tf.raw_ops.Assert(condition=~tf.reduce_any(broken), data=[message])
