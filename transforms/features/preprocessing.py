"""The tf.Transform `preprocessing_fn`: a table's raw features become one bag of weighted tokens."""

from collections.abc import Callable

import tensorflow as tf
import tensorflow_transform as tft

from configs.sections.tables import Feature
from transforms.features.graph import OTHER_LENGTH, Tensors, input_keys

QUANTILES = 16
COMPONENTS = 32  # of a vector
_FOLDED = 256  # Analysers need a fixed width, so entry i of any vector is added to entry i % 256.
_LONGEST = 3.0  # times the usual length, so that one wild vector cannot upset training

# Scripts that put no space between words. They are cut into overlapping pairs of characters.
_UNSPACED = r"[\p{Han}\p{Hiragana}\p{Katakana}ー\p{Thai}\p{Lao}\p{Khmer}\p{Myanmar}]"

Entries = tuple[tf.Tensor, tf.Tensor, tf.Tensor]  # the row, value and weight of each token


def needs_statistics(features: dict[str, Feature]) -> bool:
    """Whether `preprocessing_fn` has analysers, which must see the rows."""
    return any(feature.type in ("numeric", "vector") for feature in features.values())


def preprocessing_fn(features: dict[str, Feature]) -> Callable[[Tensors], Tensors]:
    """Maps raw columns to `tokens` such as "genres=Comedy" and their `weights`, ragged [B, ?].

    A missing value, which is "", NaN or a vector of zeros, gives no token.
    """

    def preprocess(inputs: Tensors) -> Tensors:
        entries = []
        for name, (values_key, weights_key) in input_keys(features).items():
            raw, kind = inputs[values_key], features[name].type
            if kind == "numeric":
                rows, values, weights = _quantile_entries(raw)
            elif kind == "multi_hot":
                rows, values, weights = _list_entries(raw, inputs.get(weights_key))
            elif kind == "vector":
                rows, values, weights = _component_entries(raw, name)
            elif kind == "text":
                rows, values, weights = _list_entries(text_tokens(raw))
            else:
                rows, values, weights = _list_entries(tf.RaggedTensor.from_tensor(raw[:, None]))
            entries.append((rows, tf.strings.join([f"{name}=", values]), weights))
        batch = raw.nrows() if isinstance(raw, tf.RaggedTensor) else tf.size(raw, tf.int64)
        rows, tokens, weights = (tf.concat(parts, 0) for parts in zip(*entries, strict=True))
        order = tf.argsort(tf.cast(rows, tf.int32), stable=True)
        bags = tf.RaggedTensor.from_value_rowids(
            tf.gather(tokens, order), tf.gather(rows, order), batch, validate=False
        )
        return {"tokens": bags, "weights": bags.with_values(tf.gather(weights, order))}

    return preprocess


def text_tokens(text: tf.Tensor) -> tf.RaggedTensor:
    """Lower-case words, in any script."""
    text = tf.strings.lower(text, encoding="utf-8")
    text = tf.strings.regex_replace(text, r"[^\p{L}\p{M}\p{N}]+", " ")
    text = tf.strings.regex_replace(text, f"{_UNSPACED}+", r" \0 ")
    return tf.strings.split(tf.strings.regex_replace(text, _UNSPACED, r"\0 \0"))


def _list_entries(lists: tf.RaggedTensor, given: tf.RaggedTensor | None = None) -> Entries:
    """Weights are the user's own, or else equal and of unit length."""
    present = tf.where(lists.values != "")[:, 0]
    rows, values = tf.gather(lists.value_rowids(), present), tf.gather(lists.values, present)
    if given is not None:
        message = "A multi-hot feature needs one weight for each of its values, padding included."
        same_shape = tf.reduce_all(lists.row_splits == given.row_splits)
        with tf.control_dependencies([tf.debugging.Assert(same_shape, [message])]):
            weights = tf.gather(given.values, present)
        return rows, values, tf.where(tf.math.is_finite(weights), weights, 1.0)
    counts = tf.math.unsorted_segment_sum(tf.ones_like(rows, tf.float32), rows, lists.nrows())
    return rows, values, tf.math.rsqrt(tf.gather(counts, rows))


def _component_entries(lists: tf.RaggedTensor, name: str) -> Entries:
    """A vector is its principal components, with a token for each, at about unit length."""
    padded = lists.to_tensor(float("nan"))
    given = tf.math.is_finite(padded)
    padded = tf.where(given, padded, 0.0)
    rows = tf.where(tf.reduce_any(padded != 0, 1))[:, 0]
    vectors, lengths = tf.gather(padded, rows), tf.math.count_nonzero(tf.gather(given, rows), 1)
    fold = tf.range(tf.shape(vectors)[1]) % _FOLDED

    # A row of zeros stands in where the sample has no vector at all.
    folded = tf.pad(vectors @ tf.one_hot(fold, _FOLDED), [[0, 1 - tf.sign(tf.size(rows))], [0, 0]])
    folded = tf.ensure_shape(folded, [None, _FOLDED])
    axes = tft.pca(folded, COMPONENTS, tf.float32)
    mean = tft.mean(folded, reduce_instance_dims=False)
    spread = tf.sqrt(tf.reduce_sum(tft.var(folded, reduce_instance_dims=False)))
    length = tft.max(tf.pad(lengths, [[0, 1]]))

    fits = tf.reduce_all(lengths == length) | (length == 0)
    message = f"The vector `{name}` {OTHER_LENGTH}:"
    with tf.control_dependencies([tf.debugging.Assert(fits, [message, length])]):
        centred = vectors @ tf.gather(axes, fold) - mean[None] @ axes
    weights = tf.clip_by_norm(tf.math.divide_no_nan(centred, spread), _LONGEST, axes=[1])
    used = tf.where(tf.abs(weights) > 1e-5)  # A short vector has fewer components.
    values = tf.gather([f"c{number}" for number in range(COMPONENTS)], used[:, 1])
    return tf.gather(rows, used[:, 0]), values, tf.gather_nd(weights, used)


def _quantile_entries(numbers: tf.Tensor) -> Entries:
    """A number is its two nearest quantiles, interpolated, or one token beyond either end."""
    knots = tf.reshape(tft.quantiles(numbers, QUANTILES + 1, epsilon=0.001), [-1])
    rows = tf.where(~tf.math.is_nan(numbers))[:, 0]
    numbers = tf.gather(numbers, rows)
    upper = tf.searchsorted(knots, numbers, side="right")
    low = tf.gather(knots, tf.maximum(upper - 1, 0))
    high = tf.gather(knots, tf.minimum(upper, QUANTILES - 1))
    lower = tf.searchsorted(knots, low, side="left")  # Equal quantiles share the first's token.
    share = tf.math.divide_no_nan(numbers - low, high - low)
    outside = (numbers < knots[0]) | (numbers > knots[-1])
    share = tf.where(outside, 1.0, share)
    upper = tf.where(numbers < knots[0], -1, upper)
    weights = tf.math.l2_normalize(tf.stack([1 - share, share], 1), 1)
    used = tf.where(weights > 0)
    values = tf.strings.as_string(tf.gather_nd(tf.stack([lower, upper], 1), used))
    return tf.gather(rows, used[:, 0]), tf.strings.join(["q", values]), tf.gather_nd(weights, used)
