"""The Beam jobs."""

import transforms  # noqa: F401  Prepares the environment for TensorFlow.
