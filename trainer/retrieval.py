"""The retrieval task: a reward-weighted softmax over sampled items, corrected for the sampling."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, NamedTuple

import tensorflow as tf
import tensorflow_recommenders as tfrs

from trainer.frequency import StreamingFrequency
from trainer.ops.softmax import softmax_loss

_NEED_LOGITS = ("loss", "batch_metrics", "loss_metrics", "num_hard_negatives")


class Columns(NamedTuple):
    """The distinct items of one softmax. An item has one column, so no hit is accidental."""

    ids: tf.Tensor  # [C]
    of: tf.Tensor  # [B + B′] the column of each positive, then of each uniform negative
    log_probability: tf.Tensor  # [C] of being among the columns


class Retrieval(tf.keras.layers.Layer, tfrs.tasks.Task):
    """A TFRS task with the sampling correction of Yi et al. and the mixed negatives of Yang et al.

    It takes the arguments of `tfrs.tasks.Retrieval`, and computes in float32 under any precision.
    Options that need the whole matrix of logits, such as `loss`, run at that task's speed.

    Args:
        temperature: Divides the inner products.
        frequency: Gives each id's chance of being among a batch's positives: a
            `StreamingFrequency`, which the task keeps up to date while training, or any function
            of ids. None trains without a correction.
        catalogue_size: How many items the uniform negatives are drawn from, with replacement.
        metrics: One or several, such as `tfrs.metrics.FactorizedTopK`.
        **options: `loss`, `batch_metrics`, `loss_metrics`, `num_hard_negatives`,
            `remove_accidental_hits` and `name`, as for `tfrs.tasks.Retrieval`.
    """

    def __init__(
        self,
        temperature: float | None = 1.0,
        frequency: Callable[[tf.Tensor], tf.Tensor] | None = None,
        catalogue_size: int | None = None,
        metrics: Sequence[tfrs.metrics.Factorized] | tfrs.metrics.Factorized | None = None,
        **options: Any,
    ) -> None:
        super().__init__(name=options.pop("name", None), dtype="float32")
        self.temperature = temperature or 1.0
        self.frequency = frequency
        self.catalogue_size = catalogue_size
        self._stock = tfrs.tasks.Retrieval(metrics=metrics, temperature=temperature, **options)
        self._needs_logits = any(options.get(name) for name in _NEED_LOGITS)

    @property
    def factorized_metrics(self) -> Sequence[tfrs.metrics.Factorized]:
        return self._stock.factorized_metrics

    @factorized_metrics.setter
    def factorized_metrics(self, metrics: Any) -> None:
        self._stock.factorized_metrics = metrics

    def call(
        self,
        query_embeddings: tf.Tensor,
        candidate_embeddings: tf.Tensor,
        candidate_ids: tf.Tensor | None = None,
        sample_weight: tf.Tensor | None = None,
        training: bool = True,
        compute_metrics: bool = True,
        **options: Any,
    ) -> tf.Tensor:
        """The loss, summed over the batch.

        Args:
            query_embeddings: [B, D].
            candidate_embeddings: [B + B′, D]: each query's positive, then the uniform negatives.
            candidate_ids: [B + B′] integers or strings. `frequency` needs them. With them, an
                item counts once however often it occurs, so that no hit is accidental.
            sample_weight: [B] rewards.
            training: Whether the batch counts towards the streaming estimate.
            compute_metrics: Whether to update `metrics`.
            **options: `candidate_sampling_probability`, `compute_batch_metrics` and `score_mask`,
                as for `tfrs.tasks.Retrieval`. A probability given here replaces `frequency`.
        """
        queries = tf.cast(query_embeddings, tf.float32)
        candidates = tf.cast(candidate_embeddings, tf.float32)
        options |= {"candidate_ids": candidate_ids, "compute_metrics": compute_metrics}
        stock = partial(self._stock.call, queries, candidates, sample_weight)
        if options.get("candidate_sampling_probability") is not None:
            return stock(**options)
        size, count = tf.shape(queries)[0], tf.shape(candidates)[0]
        ids = self._checked(candidate_ids, size, count)
        columns = self.columns(ids[:size], ids[size:], training is not False)
        first = tf.math.unsorted_segment_min(tf.range(count), columns.of, tf.size(columns.ids))
        if self._needs_logits or queries.shape.rank == 3 or options.get("score_mask") is not None:
            # Each item keeps one column in each row: its first, or the row's own.
            is_first = tf.gather(first, columns.of) == tf.range(count)
            is_own = tf.eye(size, count, dtype=bool)
            kept = is_first & (columns.of != columns.of[:size, None]) | is_own
            mask = options.get("score_mask")
            options["score_mask"] = kept if mask is None else kept & mask
            chances = tf.exp(tf.gather(columns.log_probability, columns.of))
            return stock(**options | {"candidate_sampling_probability": chances})

        weights = tf.ones([size]) if sample_weight is None else tf.cast(sample_weight, tf.float32)
        for metric in self.factorized_metrics if compute_metrics else ():
            # An exact index is judged by scores, which needs no ids in it. ScaNN needs the ids.
            exact = (
                not isinstance(metric, tfrs.metrics.FactorizedTopK) or metric._candidates.is_exact()
            )
            true_ids = None if exact or candidate_ids is None else ids[:size]
            metric.update_state(queries, candidates[:size], true_ids, sample_weight=sample_weight)
        distinct = tf.gather(candidates, first)
        return self.loss_over(
            queries, distinct, columns, columns.of[:size], tf.reshape(weights, [-1])
        )

    def _checked(self, ids: tf.Tensor | None, size: tf.Tensor, count: tf.Tensor) -> tf.Tensor:
        if ids is None:
            if self.frequency is not None:
                raise ValueError("A task with a `frequency` needs `candidate_ids`.")
            return tf.range(count)
        ids = tf.convert_to_tensor(ids)
        if ids.dtype.is_floating:
            raise ValueError("The third argument is `candidate_ids`. Pass `sample_weight` by name.")
        if self.frequency is not None and self.catalogue_size is None:
            message = "Extra candidates are uniform negatives: give the task a catalogue_size."
            tf.debugging.assert_equal(count, size, message)
        return ids

    def columns(self, positives: tf.Tensor, uniform: tf.Tensor, training: bool = True) -> Columns:
        """Merges [B] positives and [B′] uniform draws. Only these columns need embedding."""
        ids, column_of = tf.unique(tf.concat([positives, uniform], 0))
        if self.frequency is None:
            return Columns(ids, column_of, tf.zeros(tf.shape(ids)))
        if training and isinstance(self.frequency, StreamingFrequency):
            self.frequency.update(positives)
        # 1 − (1 − p)(1 − 1/N)^B′, in logarithms because both chances can be below float32's step.
        missed = tf.math.log1p(-self.frequency(ids))
        if self.catalogue_size:
            draws = tf.cast(tf.size(uniform), tf.float32)
            missed += tf.math.xlog1py(draws, -1 / self.catalogue_size)
        return Columns(ids, column_of, tf.math.log(tf.maximum(-tf.math.expm1(missed), 1e-12)))

    def loss_over(
        self,
        queries: tf.Tensor,
        candidates: tf.Tensor,
        columns: Columns,
        positive: tf.Tensor,
        weights: tf.Tensor,
        offsets: tuple[tf.Tensor, tf.Tensor] | None = None,
        excluded: tf.RaggedTensor | None = None,
    ) -> tf.Tensor:
        """The loss over [C, D] embeddings of `columns`. See `softmax_loss` for the arguments."""
        left, right = tf.ones([tf.shape(queries)[0], 1]), -columns.log_probability[:, None]
        if offsets is not None:
            left, right = tf.concat([left, offsets[0]], 1), tf.concat([right, offsets[1]], 1)
        scaled = queries / self.temperature
        return softmax_loss(scaled, candidates, positive, weights, (left, right), excluded)
