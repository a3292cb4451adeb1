"""The retrieval task: a reward-weighted softmax over sampled items, corrected for the sampling."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import tensorflow as tf
import tensorflow_recommenders as tfrs

from trainer.frequency import StreamingFrequency
from trainer.ops.softmax import softmax_loss


class Columns(NamedTuple):
    """The distinct items of one softmax. An item has one column, so no hit is accidental."""

    ids: tf.Tensor  # [C]
    of: tf.Tensor  # [B + B′] the column of each positive, then of each uniform negative
    log_probability: tf.Tensor  # [C] of being among the columns


class Retrieval(tf.keras.layers.Layer, tfrs.tasks.Task):
    """A TFRS task with the sampling correction of Yi et al. and the mixed negatives of Yang et al.

    Args:
        temperature: Divides the inner products.
        frequency: Gives each id's chance of being among a batch's positives: a
            `StreamingFrequency`, which the task keeps up to date while training, or any function
            of ids. None trains without a correction.
        catalogue_size: How many items the uniform negatives are drawn from, with replacement.
        metrics: Such as `tfrs.metrics.FactorizedTopK`.
    """

    def __init__(
        self,
        temperature: float = 1.0,
        frequency: Callable[[tf.Tensor], tf.Tensor] | None = None,
        catalogue_size: int | None = None,
        metrics: Sequence[tfrs.metrics.Factorized] = (),
    ) -> None:
        super().__init__()
        self.temperature = temperature
        self.frequency = frequency
        self.catalogue_size = catalogue_size
        self.factorized_metrics = list(metrics)

    def call(
        self,
        query_embeddings: tf.Tensor,
        candidate_embeddings: tf.Tensor,
        candidate_ids: tf.Tensor,
        sample_weight: tf.Tensor | None = None,
        training: bool = True,
        compute_metrics: bool = True,
    ) -> tf.Tensor:
        """The loss, summed over the batch, with arguments laid out as for `tfrs.tasks.Retrieval`.

        Args:
            query_embeddings: [B, D].
            candidate_embeddings: [B + B′, D]: each query's positive, then the uniform negatives.
            candidate_ids: [B + B′] integers or strings.
            sample_weight: [B] rewards.
            training: Whether the batch counts towards the streaming estimate.
            compute_metrics: Whether to update `metrics`.
        """
        size = tf.shape(query_embeddings)[0]
        if self.catalogue_size is None:
            message = "Extra candidates are uniform negatives: give the task a catalogue_size."
            tf.debugging.assert_equal(tf.size(candidate_ids), size, message)
        columns = self.columns(candidate_ids[:size], candidate_ids[size:], training is not False)
        first = tf.math.unsorted_segment_min(
            tf.range(tf.size(candidate_ids)), columns.of, tf.size(columns.ids)
        )
        for metric in self.factorized_metrics if compute_metrics else ():
            metric.update_state(
                query_embeddings, candidate_embeddings[:size], sample_weight=sample_weight
            )
        weights = tf.ones([size]) if sample_weight is None else tf.cast(sample_weight, tf.float32)
        candidates = tf.gather(candidate_embeddings, first)
        return self.loss_over(query_embeddings, candidates, columns, columns.of[:size], weights)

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
