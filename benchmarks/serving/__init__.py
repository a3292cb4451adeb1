"""The exported model: export, whole requests, start-up and batches."""

import transforms  # noqa: F401  Prepares the environment for TensorFlow.
