"""Measurements of speed and quality. Run one with `python -m benchmarks.<name>`."""

import transforms  # noqa: F401  Prepares the environment for TensorFlow.
