"""From an interaction log to a served retrieval model."""

import transforms  # noqa: F401  Prepares the environment for TensorFlow.
