"""Which server `serve` starts, and how. PATH holds stand-ins alone."""

import json
import os
import signal
import socket
import subprocess
import sys

import pytest

from configs.errors import UserError
from towerline.serve import embedded, serve
from towerline.serve.external import BINARY

STAND_IN = """\
#!{python}
import json, os, signal, sys, time
if sys.argv[1] == "info":
    sys.exit({daemon_is_down})
json.dump(sys.argv, open({record!r}, "w"))
if {interrupted}:
    signal.signal(signal.SIGTERM, lambda *_: sys.exit(open({record!r}, "w").write('"stopped"')))
    time.sleep(0.2)
    os.kill(os.getppid(), signal.SIGUSR1)
    time.sleep(60)
sys.exit(7)
"""


@pytest.fixture
def started(finished_run, tmp_path, monkeypatch):
    """The arguments that `serve` gives to a stand-in, or to the embedded server."""
    record = tmp_path / "argv"
    monkeypatch.setenv("PATH", str(tmp_path))
    monkeypatch.setattr(embedded, "run", lambda _, *rest: record.write_text(json.dumps(rest)))

    def start(*programs, daemon_is_down=False, interrupted=False, **options):
        for program in programs:
            behaviour = {"daemon_is_down": daemon_is_down, "interrupted": interrupted}
            script = STAND_IN.format(python=sys.executable, record=str(record), **behaviour)
            (tmp_path / program).write_text(script)
            (tmp_path / program).chmod(0o755)
        serve(finished_run, **options)
        return json.loads(record.read_text())

    return start


def test_with_no_binary_and_no_daemon_it_serves_by_itself_on_loopback(started):
    assert started() == ["127.0.0.1", 8501, 8500]
    assert started("docker", daemon_is_down=True) == ["127.0.0.1", 8501, 8500]


def test_a_flag_chooses(started):
    for server in ("binary", "docker"):
        with pytest.raises(UserError, match=r"is not on PATH.*--server embedded"):
            started(server=server)
    assert started("docker", BINARY, server="embedded")[0] == "127.0.0.1"
    assert started(server="docker")[0].endswith("docker")
    assert started(image="mine")[-1] == "mine"


def test_docker_publishes_on_loopback(started, finished_run):
    words = started("docker", rest_port=9000)
    assert {"127.0.0.1:9000:8501", "127.0.0.1:8500:8500", "tensorflow/serving"} <= set(words)
    assert {"--init", "--env=TINI_KILL_PROCESS_GROUP=1"} <= set(words)
    assert f'"source={finished_run.output}/serving"' in words[words.index("--mount") + 1]


def test_ctrl_c_asks_docker_to_stop_and_waits_for_it(started):
    before = signal.signal(signal.SIGUSR1, signal.default_int_handler)
    try:
        assert started("docker", interrupted=True) == "stopped"
    finally:
        signal.signal(signal.SIGUSR1, before)


def test_the_binary_comes_first_and_opens_no_port_unless_asked(started):
    words = started("docker", BINARY)
    assert words[0].endswith(BINARY)
    assert [word for word in words if "port" in word.split("=")[0]] == ["--port=0"]
    assert {"--port=8500", "--rest_api_port=8501"} <= set(started(host="0.0.0.0"))


def test_the_command_serves_until_it_is_told_to_stop(config_file, ask, tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as a, socket.create_server(("127.0.0.1", 0)) as b:
        rest, grpc = a.getsockname()[1], b.getsockname()[1]
    command = [sys.executable, "-m", "towerline", "serve", config_file]
    command += [f"--rest-port={rest}", f"--grpc-port={grpc}"]
    environment = os.environ | {"PATH": str(tmp_path)}
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True, env=environment) as server:
        try:
            line = next(line for line in server.stderr if line.startswith("Serving"))
            assert f"http://127.0.0.1:{rest}/v1/models/towerline" in line
            assert ask(rest, {"instances": [{"user_id": "u1", "history": []}]})[0] == 200
        finally:
            server.terminate()
    assert server.returncode == 0
