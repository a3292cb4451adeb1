"""What only a process of its own can show."""

import os
import socket
import subprocess
import sys
import time
from contextlib import suppress
from pathlib import Path

import pytest

from transforms.runtime.environment import check_keras


def internet_sockets(pid):
    """The TCP and UDP sockets that a process and its children hold right now."""
    held, tables = set(), ""
    with suppress(OSError):  # Processes, and their descriptors, come and go.
        tables = "".join(path.read_text() for path in Path("/proc/net").glob("[tu][cd]p*"))
        for each in [pid, *Path(f"/proc/{pid}/task/{pid}/children").read_text().split()]:
            for descriptor in Path(f"/proc/{each}/fd").iterdir():
                with suppress(OSError):
                    held.add(os.readlink(descriptor))
    return held & {f"socket:[{line.split()[9]}]" for line in tables.splitlines()}


def test_the_socket_watch_sees_a_listener():
    with socket.create_server(("127.0.0.1", 0)):
        assert internet_sockets(os.getpid())


def test_tests_cannot_reach_another_host():
    with pytest.raises(pytest.fail.Exception, match="tried to reach"):
        sys.audit("socket.getaddrinfo", "example.invalid", 443, 0, 0, 0)  # The event alone.


def test_a_run_opens_no_port_and_no_library_speaks(config_file, tmp_path):
    settings = [f"output={tmp_path}", "train.epochs=1", "index.kind=scann", "index.k=10"]
    command = [sys.executable, "-m", "towerline", "run", config_file]
    command += [f"--set={setting}" for setting in settings]
    with subprocess.Popen(
        command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True
    ) as run:
        sockets = set()
        while run.poll() is None:
            sockets |= internet_sockets(run.pid)
            time.sleep(0.05)
        results, progress = run.communicate()
    assert (run.returncode, sockets) == (0, set()), progress
    assert "Recall@100" in results and "[export] done" in progress
    for noise in ("warning", "absl", "cuda", "onednn", "tensorflow", "beam", ".cc:", ".py:"):
        assert noise not in (results + progress).lower()


def test_importing_towerline_first_mends_tfrs():
    environment = {k: v for k, v in os.environ.items() if k != "TF_USE_LEGACY_KERAS"}
    code = "import towerline, tensorflow_recommenders as tfrs; print(tfrs.tasks.Retrieval().name)"
    printed = subprocess.check_output([sys.executable, "-c", code], env=environment, text=True)
    assert printed == "retrieval\n"


def test_a_script_that_touched_keras_is_told_to_import_towerline_first():
    check_keras()  # This process did.
    environment = {k: v for k, v in os.environ.items() if k != "TF_USE_LEGACY_KERAS"}
    code = "import tensorflow as tf; tf.keras.layers; import transforms as t; "
    code += "t.environment.check_keras()"
    ended = subprocess.run([sys.executable, "-c", code], env=environment, capture_output=True)
    assert b"import towerline first" in ended.stderr.splitlines()[-1]
