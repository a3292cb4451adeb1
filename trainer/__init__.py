"""The two-tower model: training, evaluation and export."""

import transforms  # noqa: F401  Prepares the environment for TensorFlow.
