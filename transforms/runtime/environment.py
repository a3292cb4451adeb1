"""Settings that must be in place before TensorFlow is imported, on workers too."""

import atexit
import gc
import importlib.metadata
import os
import signal
import sys
from importlib.util import find_spec

from configs.errors import UserError

is_own_process = False


def has_scann() -> bool:
    return find_spec("scann") is not None


def has_scann_op() -> bool:
    """Whether ScaNN's TensorFlow op can load: it is built for TensorFlow 2.20 alone."""
    return importlib.metadata.version("tensorflow").startswith("2.20.")


def prepare() -> None:
    os.environ["TF_USE_LEGACY_KERAS"] = "1"  # TFRS needs Keras 2.
    os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "3")
    if not has_scann_op():
        # The op's NotFoundError would take `import scann` and TFRS down. Both survive its absence.
        sys.modules["scann.scann_ops.py.scann_ops"] = None  # type: ignore[assignment]


def check_keras() -> None:
    """Raises a `UserError` if `tf.keras` is Keras 3, to which its first use binds it for good."""
    tensorflow = sys.modules.get("tensorflow")
    if tensorflow and tensorflow.keras.layers.Layer.__module__.startswith("keras."):
        raise UserError(
            "This process used `tf.keras` before it imported towerline, so it has Keras 3, and "
            "TensorFlow Recommenders needs Keras 2. Start it again, and import towerline first."
        )


def own_process() -> None:
    """Says that no other program shares this process, and collects garbage rarely.

    TensorFlow and Beam are a million objects that never die. Python would walk them all again and
    again while it imports them, and once more as it exits.
    """
    global is_own_process
    is_own_process = True
    gc.set_threshold(200_000)
    atexit.register(gc.freeze)
    # Inherited from some launchers. Every child process would then seem to have succeeded.
    if signal.getsignal(signal.SIGCHLD) == signal.SIG_IGN:
        signal.signal(signal.SIGCHLD, signal.SIG_DFL)
