"""The real S3 and Cloud Storage clients, against stand-ins on loopback."""

import json
import re
import threading
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qs, urlparse

import boto3
import pytest
from apache_beam.io.gcp import gcsio
from google.auth.credentials import AnonymousCredentials
from google.cloud import storage
from moto.server import ThreadedMotoServer

from configs.errors import OutputBusy, UserError
from pipeline.preprocess.status import pending
from transforms.reading import list_files
from transforms.runtime.exits import storage_errors
from transforms.storage import files, lease


@pytest.fixture
def s3(monkeypatch, tmp_path):
    server = ThreadedMotoServer("127.0.0.1", 0, verbose=False)
    server.start()
    settings = {
        "ENDPOINT_URL": "http://{}:{}".format(*server.get_host_and_port()),
        "ACCESS_KEY_ID": "dummy",
        "SECRET_ACCESS_KEY": "dummy",
        "DEFAULT_REGION": "us-east-1",
        "EC2_METADATA_DISABLED": "true",
        "CONFIG_FILE": str(tmp_path / "none"),
        "SHARED_CREDENTIALS_FILE": str(tmp_path / "none"),
    }
    for name, value in settings.items():
        monkeypatch.setenv(f"AWS_{name}", value)
    yield boto3.session.Session().client("s3")
    server.stop()


def test_a_log_at_the_root_of_an_s3_bucket_is_followed_by_its_checksums(shop, s3):
    def upload(rows):
        shop.write("day.csv", rows)
        s3.put_object(Bucket="events", Key="day.csv", Body=(shop.log / "day.csv").read_bytes())

    s3.create_bucket(Bucket="events")
    events, log = shop.day(0), {"path": "s3://events"}
    upload(events)
    shop.assert_holds(shop.run(log=log), events)
    upload(events)
    assert pending(shop.config(log=log)) is None
    upload([events[0]._replace(clicked=1 - events[0].clicked), *events[1:]])  # Of the same size.
    assert pending(shop.config(log=log)) == "1 changed log file"
    with pytest.raises(UserError, match="no data file at s3://absent/log"):
        list_files(shop.config(log={"path": "s3://absent/log"}).log)


class OneObject(BaseHTTPRequestHandler):
    """As much of Cloud Storage's JSON API as a lease needs. A bucket named b403 answers 403."""

    def answer(self):
        server, url = self.server, urlparse(self.path)
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        wanted = parse_qs(url.query).get("ifGenerationMatch", [None])[0]
        status, content = 200, server.content
        if refusal := re.search(r"/b/b(\d{3})", url.path):
            status = int(refusal[1])
        elif self.command == "GET":
            status = 200 if content and "/o/" in url.path else 404
        elif wanted != str(server.generation if content else 0):
            status = 412
        else:
            server.generation += 1
            server.content = body.split(b"\r\n\r\n")[-1].rpartition(b"\r\n--")[0]
            content = b"{}"
        if status != 200:
            content = json.dumps({"error": {"code": status, "message": "No."}}).encode()
        self.send_response(status)
        self.send_header("Content-Length", str(len(content)))
        self.send_header("X-Goog-Generation", str(server.generation))
        self.end_headers()
        self.wfile.write(content)

    do_GET = do_POST = do_DELETE = answer

    def log_message(self, *_):
        pass


@pytest.fixture
def gcs(monkeypatch):
    with ThreadingHTTPServer(("127.0.0.1", 0), OneObject) as server:
        server.content, server.generation = b"", 0
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        endpoint = {"api_endpoint": f"http://127.0.0.1:{server.server_port}"}
        client = storage.Client("project", AnonymousCredentials(), client_options=endpoint)
        client.extra_headers = {}
        monkeypatch.setattr(gcsio, "create_storage_client", lambda *_, **__: client)
        yield server
        server.shutdown()


@pytest.mark.parametrize(
    ("status", "message"),
    [
        (401, r"no valid credentials \(401\)\. Run `gcloud auth"),
        (403, r"may not use gs://b403 \(403\)\. It needs the role"),
        (404, r"did not find gs://b404.*\(404\)\. Check the names"),
    ],
)
def test_each_refusal_of_cloud_storage_has_one_clear_message(shop, gcs, status, message):
    with pytest.raises(UserError, match=message), storage_errors():
        list_files(shop.config(log={"path": f"gs://b{status}/"}).log)
    with (
        pytest.raises(UserError, match=message),
        storage_errors(),
        lease.held(f"gs://b{status}/lock", f"gs://b{status}"),
    ):
        pass


def test_the_lease_is_taken_renewed_and_released_by_conditional_writes(gcs, monkeypatch):
    monkeypatch.setattr(lease, "RENEW_SECONDS", 0.02)
    path, rival = "gs://shop/lock", lease.Lease(holder="rival", expires=time.time() + 60)
    with lease.held(path, "gs://shop"), pytest.raises(OutputBusy), lease.held(path, "gs://shop"):
        pass
    assert not gcs.content and gcs.generation > 2 and not files.guards

    def beaten_to_it(file, read=lease._GcsFile.read):
        found = read(file)
        gcs.content, gcs.generation = rival.as_json(), gcs.generation + 1
        return found

    monkeypatch.setattr(lease._GcsFile, "read", beaten_to_it)
    with pytest.raises(OutputBusy), lease.held(path, "gs://shop"):
        pass
    assert gcs.content == rival.as_json()
