"""How a running server is stopped."""

import signal
import threading


def stop_on_kill() -> None:
    """From here on, `kill` stops the server as Ctrl-C does, and lets it finish its requests.

    Not sooner: while TensorFlow loads, Python can drop the exception inside a finaliser.
    """
    if threading.current_thread() is threading.main_thread():
        signal.signal(signal.SIGTERM, signal.default_int_handler)
