"""The index inside ScaNN's own TensorFlow op, for servers that have it."""

import numpy as np
import tensorflow as tf

from trainer.export.index.exact import Number, SearchIndex
from trainer.export.index.partition import ITERATIONS, SAMPLES_PER_LEAF
from trainer.ranking.rules import NO_SCORE, NOBODY, Found

ANISOTROPY = 0.2  # ScaNN's advice for the threshold of its score-aware quantisation.
DIMENSIONS_PER_BLOCK = 1
LEAF_MISSES = 0.9
"""The share of the permitted misses that choosing leaves may cause. One more leaf costs far more
than rescoring does."""
MIN_ITEMS = 16  # ScaNN learns 16 codes for each block of dimensions.


class ScannOpIndex(SearchIndex):
    kind = "scann-op"

    def __init__(self, values: np.ndarray, seed: int) -> None:
        from scann.scann_ops.py import scann_ops  # Here, as it loads under TensorFlow 2.20 alone.

        super().__init__(values.shape[1])
        self.leaves = max(2, min(round(2 * len(values) ** 0.5), len(values) // 64))
        # All dimensions share one 8-bit scale of scores, which the trend alone would use up.
        # A rotation spreads it over all of them, and changes no inner product.
        noise = np.random.default_rng(seed).standard_normal((values.shape[1],) * 2, np.float32)
        self.rotation = np.linalg.qr(noise)[0]
        builder = scann_ops.builder(values @ self.rotation, 1, "dot_product").tree(
            self.leaves,
            num_leaves_to_search=1,
            training_sample_size=self.leaves * SAMPLES_PER_LEAF,
            min_partition_size=5,
            training_iterations=ITERATIONS,
        )
        builder.score_ah(DIMENSIONS_PER_BLOCK, anisotropic_quantization_threshold=ANISOTROPY)
        self.state = builder.reorder(1).build().serialize_to_module()

    def search(self, queries: tf.Tensor, count: Number, depth: Number, kept: Number) -> Found:
        from scann.scann_ops.py import scann_ops

        searcher = scann_ops.searcher_from_module(self.state)
        rotated = tf.matmul(queries, self.rotation)
        items, scores = searcher.search_batched_parallel(rotated, count, count + kept, depth)
        items, scores = (tf.ensure_shape(tensor, [None, None]) for tensor in (items, scores))
        missing = tf.math.is_nan(scores)  # The op pads a short row with item 0 and NaN.
        return Found(tf.where(missing, NOBODY, items), tf.where(missing, NO_SCORE, scores))
