"""Every curl and gRPC example of the manual, as it is printed but for the address."""

import json
import re
import shutil
import subprocess
from pathlib import Path

import grpc
import pytest

from towerline.demo import CURL
from towerline.serve.external import BINARY
from transforms.storage import versions

ROOT = Path(__file__).parents[3]
MANUAL = "\n".join(page.read_text() for page in [ROOT / "README.md", *ROOT.glob("docs/*.md")])
CURLS = re.findall(r"^(?:\$ )?(curl (?:[^'\n\\]|'[^']*'|\\\n)*)$", MANUAL, re.M)
REQUESTS = [line for line in [*CURLS, CURL.format(user="u1")] if "/v1/models" in line]
GRPC = re.findall(r"```python\n(import grpc.*?)```", MANUAL, re.S)


@pytest.fixture(autouse=True)
def no_proxy(monkeypatch):
    monkeypatch.setenv("no_proxy", "127.0.0.1")


def test_no_example_is_overlooked(bare):
    assert len(REQUESTS) - 1 == len(re.findall(r"curl .*/v1/models", MANUAL)) and GRPC
    shown = set(re.findall(r'"signature_name": "(\w+)"', "".join(REQUESTS)))
    assert shown | {"serving_default"} == {name for name, specs in bare.specs.items() if specs}


@pytest.mark.skipif(not shutil.which("curl"), reason="curl is not installed.")
@pytest.mark.parametrize("line", REQUESTS, ids=range(len(REQUESTS)))
def test_curl(ports, line):
    line, addresses = re.subn(r"(localhost|127\.0\.0\.1):8501", f"127.0.0.1:{ports.rest}", line)
    assert addresses == 1
    answer = json.loads(subprocess.run(line, shell=True, check=True, capture_output=True).stdout)
    assert answer.keys() & {"predictions", "outputs", "model_version_status", "metadata"}, answer


def run_grpc_examples(address, capsys):
    for example in GRPC:
        assert "localhost:8500" in example
        exec(example.replace("localhost:8500", address), {})
        assert len(re.findall(r"b'i\d+'", capsys.readouterr().out)) == 100


def test_grpc(ports, capsys):
    run_grpc_examples(f"127.0.0.1:{ports.grpc}", capsys)


@pytest.mark.skipif(not shutil.which(BINARY), reason="TF Serving is not installed.")
def test_grpc_against_the_real_server(finished_run, tmp_path, capsys):
    base, socket = versions.base_path(finished_run.output), tmp_path / "grpc"
    flags = ["--model_name=towerline", f"--model_base_path={base}", "--port=0"]
    with subprocess.Popen([BINARY, *flags, f"--grpc_socket_path={socket}"]) as server:
        try:
            grpc.channel_ready_future(grpc.insecure_channel(f"unix:{socket}")).result(120)
            run_grpc_examples(f"unix:{socket}", capsys)
        finally:
            server.kill()
