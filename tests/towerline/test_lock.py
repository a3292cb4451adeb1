import io
import re
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from types import SimpleNamespace

import pytest
import requests
import urllib3
from google.auth.credentials import AnonymousCredentials
from google.cloud import storage

from configs.errors import OutputBusy, UserError
from transforms.storage import files, lease
from transforms.storage.lock import locked

HOLDER = """
import sys
from transforms.storage import files
from transforms.storage import temporary, versions
from transforms.storage.lock import locked
out = sys.argv[1]
with locked(out), files.writing(f"{out}/report/page"), versions.staging(out) as staged:
    (staged / "model").touch()
    with temporary.folder() as scratch:
        print(scratch, flush=True)
        input()
"""


def take(lock):
    """From another thread, which counts as another writer."""

    def enter():
        with lock:
            return True

    with ThreadPoolExecutor(1) as thread:
        return thread.submit(enter).result()


def test_a_live_holder_blocks_and_a_killed_one_does_not(tmp_path):
    command = [sys.executable, "-c", HOLDER, tmp_path]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as holder:
        scratch = Path(holder.stdout.readline().decode().strip())
        with pytest.raises(OutputBusy, match=str(tmp_path)):
            take(locked(str(tmp_path)))
        assert scratch.is_dir()
        holder.kill()
    theirs = tmp_path / ".download.partial"
    theirs.touch()
    assert take(locked(str(tmp_path)))
    assert [path for path in tmp_path.rglob("*") if path.is_file()] == [theirs]
    assert not scratch.exists()


def test_nested_calls_keep_the_lock_and_leave_no_trace(tmp_path):
    output = str(tmp_path / "out")
    with locked(output):
        with locked(output):
            pass
        with pytest.raises(OutputBusy):
            take(locked(output))
    assert list(tmp_path.iterdir()) == []


@pytest.fixture
def path(tmp_path, monkeypatch):
    monkeypatch.setattr(lease, "RENEW_SECONDS", 0.02)
    monkeypatch.setattr(lease, "SETTLE_SECONDS", 0)
    return str(tmp_path / "lease")


def test_a_renewed_lease_blocks_until_it_is_released(path):
    with lease.held(path, "out"), pytest.raises(OutputBusy):
        take(lease.held(path, "out"))
    assert lease.Lease.read(path) is None


def test_a_dead_holders_lease_is_waited_out(path):
    expires = time.time() + 0.2
    lease.Lease(holder="dead", expires=expires).write(path)
    with lease.held(path, "out"):
        assert time.time() >= expires
        assert lease.Lease.read(path).holder != "dead"


def test_of_two_claims_at_once_the_overwritten_one_yields(path, monkeypatch):
    rival = lease.Lease(holder="rival", expires=time.time() + 60)
    monkeypatch.setattr(lease.time, "sleep", lambda _: rival.write(path))
    with pytest.raises(OutputBusy):
        take(lease.held(path, "out"))
    assert lease.Lease.read(path) == rival


def test_a_holder_that_lost_its_lease_changes_nothing_more(path, tmp_path, monkeypatch):
    """As after a long pause, in which the renewing thread slept too."""
    monkeypatch.setattr(lease, "RENEW_SECONDS", 60)
    rival, kept = lease.Lease(holder="rival", expires=time.time() + 9000), str(tmp_path / "kept")
    with pytest.raises(UserError, match="lapsed"), lease.held(path, str(tmp_path)):
        files.write(kept, b"before")
        with pytest.raises(UserError, match="lapsed"), files.writing(kept) as file:
            file.write(b"after")
            rival.write(path)
            monkeypatch.setattr(lease.time, "time", lambda: rival.expires - 60)
        with pytest.raises(UserError, match="lapsed"):
            files.remove(kept)
    assert lease.Lease.read(path) == rival and files.read(kept) == b"before"
    assert sorted(each.name for each in tmp_path.iterdir()) == ["kept", "lease"]


class LossyBucket(requests.adapters.HTTPAdapter):
    """Answers Google's client for one object. Each change lands, and is then answered with 503."""

    content, generation, changes = None, 0, 0

    def send(self, request, **_):
        status, body = self.answer(request)
        headers = {"x-goog-generation": str(self.generation)}
        raw = urllib3.HTTPResponse(io.BytesIO(body), headers, status, preload_content=False)
        return self.build_response(request, raw)

    def answer(self, request):
        if "/o" not in request.url or (self.content is None and request.method != "POST"):
            return 404, b"{}"
        if request.method == "GET":
            return 200, self.content
        if int(re.search(r"ifGenerationMatch=(\d+)", request.url)[1]) != self.generation:
            return 412, b"{}"
        self.changes += 1
        self.content, self.generation = None, 0
        if request.method == "POST":
            self.content, self.generation = request.body.split(b"\r\n")[-2], self.changes
        return 503, b"{}"


@pytest.fixture
def bucket(monkeypatch):
    bucket, session = LossyBucket(), requests.Session()
    session.is_mtls = False
    session.adapters = {"http": bucket}  # So no request leaves this process.
    client = storage.Client("project", AnonymousCredentials(), _http=session)
    beam_client = SimpleNamespace(client=client)
    monkeypatch.setattr("apache_beam.io.gcp.gcsio.GcsIO", lambda **_: beam_client)
    monkeypatch.setattr(time, "sleep", lambda _: None)
    return bucket


def test_a_retried_write_that_meets_its_first_attempt_keeps_the_lease(bucket, monkeypatch):
    with lease.held("gs://bucket/out/lease", "gs://bucket/out"):
        assert bucket.changes == 1
        later = time.time() + 60
        monkeypatch.setattr(time, "time", lambda: later)
        files.guards["gs://bucket/out/"]("gs://bucket/out/file")  # Which renews it.
        assert lease.Lease.model_validate_json(bucket.content).expires == later + lease.TERM_SECONDS
    assert (bucket.changes, bucket.content) == (3, None)


def test_a_write_that_meets_a_rivals_yields(bucket, monkeypatch):
    rival, answer = lease.Lease(holder="rival", expires=time.time() + 60).as_json(), bucket.answer

    def after_the_rival(request):
        if request.method == "POST":
            bucket.content, bucket.generation = rival, 1
        return answer(request)

    monkeypatch.setattr(bucket, "answer", after_the_rival)
    with pytest.raises(OutputBusy), lease.held("gs://bucket/out/lease", "gs://bucket/out"):
        pass
    assert bucket.content == rival


@pytest.mark.parametrize("output", ["s3://bucket/shop", "hdfs://shop", "ftp://host/shop"])
def test_an_output_that_tensorflow_cannot_write_is_refused_at_once(output):
    with pytest.raises(UserError, match="local folder or one on gs://"), locked(output):
        pass
