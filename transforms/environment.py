"""Settings that must be in place before TensorFlow is imported, on workers too."""

import importlib.metadata
import os
import sys


def has_scann_op() -> bool:
    """Whether ScaNN's TensorFlow op can load: it is built for TensorFlow 2.20 alone."""
    return importlib.metadata.version("tensorflow").startswith("2.20.")


def prepare() -> None:
    os.environ["TF_USE_LEGACY_KERAS"] = "1"  # TFRS needs Keras 2.
    os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "3")
    if not has_scann_op():
        # The op's NotFoundError would take `import scann` and TFRS down. Both survive its absence.
        sys.modules["scann.scann_ops.py.scann_ops"] = None  # type: ignore[assignment]
