"""The lock for object stores, which cannot see a process die: a claim that must be renewed."""

import threading
import time
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress

from apache_beam.io.filesystems import FileSystems

from configs.errors import OutputBusy, UserError
from transforms.runtime.progress import say
from transforms.storage import files
from transforms.storage.records import Record

TERM_SECONDS = 600.0  # Long, because native code can keep the renewing thread waiting for minutes.
RENEW_SECONDS = 10.0
SETTLE_SECONDS = 1.0


class Lease(Record):
    holder: str
    expires: float  # Seconds since the epoch.


class _GcsFile:
    """A write succeeds only if nobody else has written since the last read."""

    def __init__(self, path: str) -> None:
        from apache_beam.io.gcp import gcsio

        bucket, self._name = gcsio.parse_gcs_path(path)
        client = gcsio.GcsIO(pipeline_options=FileSystems._pipeline_options).client
        self._bucket, self._generation = client.bucket(bucket), 0

    def read(self) -> Lease | None:
        from google.api_core.exceptions import NotFound

        blob, self._generation = self._bucket.blob(self._name), 0  # 0 stands for no object.
        with suppress(NotFound):
            content = blob.download_as_bytes()
            self._generation = blob.generation
            return Lease.model_validate_json(content)
        return None

    def replace(self, lease: Lease | None) -> bool:
        from google.api_core.exceptions import NotFound, PreconditionFailed

        blob = self._bucket.blob(self._name)
        with suppress(PreconditionFailed):
            if lease:
                blob.upload_from_string(lease.as_json(), if_generation_match=self._generation)
            else:
                with suppress(NotFound):  # To the client's retry of a deletion that had landed.
                    blob.delete(if_generation_match=self._generation)
            return True
        return False


class _PlainFile:
    """Other stores have no conditional write in Beam: write, wait out a rival's, and read back."""

    def __init__(self, path: str) -> None:
        self._path = path

    def read(self) -> Lease | None:
        return Lease.read(self._path)

    def replace(self, lease: Lease | None) -> bool:
        if lease is None:
            files.remove(self._path)
            return True
        lease.write(self._path)
        time.sleep(SETTLE_SECONDS)
        return self.read() == lease


class _Claim:
    def __init__(self, path: str, output: str) -> None:
        self._file = _GcsFile(path) if path.startswith("gs://") else _PlainFile(path)
        self._path, self._output, self._holder = path, output, uuid.uuid4().hex
        self._turn = threading.Lock()
        self._confirmed, self._is_lost = 0.0, False

    def take(self) -> None:
        """Waits until nobody holds the lease. A holder that renews it is alive, and wins."""
        first = current = self._file.read()
        if first and (left := first.expires - time.time()) > 0:
            say(f"{self._output} is leased. Waiting up to {left:.0f} s to see if its holder lives.")
        while current and current.expires > time.time():
            if current != first:
                raise OutputBusy(self._output)
            time.sleep(RENEW_SECONDS / 5)
            current = self._file.read()
        if not self._extend():
            raise OutputBusy(self._output)

    def keep_renewed(self, done: threading.Event) -> None:
        while not done.wait(RENEW_SECONDS):
            with suppress(Exception):  # Each store fails in its own way. The term outlasts that.
                self._renew()

    def check(self, path: str = "") -> None:
        """Raises once the lease is lost. After a pause in the renewals, it asks the store."""
        if path == self._path:  # A renewal must not wait for itself.
            return
        if time.time() > self._confirmed + 3 * RENEW_SECONDS:
            self._renew()
        if self._is_lost:
            raise UserError(
                f"Stopped: this run's lease on {self._output} lapsed, and another command took it "
                "over. Let that one finish."
            )

    def release(self) -> None:
        if self._is_ours():
            self._file.replace(None)

    def _renew(self) -> None:
        with self._turn:
            self._is_lost = self._is_lost or not (self._is_ours() and self._extend())

    def _extend(self) -> bool:
        now = time.time()
        is_written = self._file.replace(Lease(holder=self._holder, expires=now + TERM_SECONDS))
        # The client retries a write whose answer was lost, and is refused for its own first try.
        is_held = is_written or self._is_ours()
        self._confirmed = now if is_held else 0
        return is_held

    def _is_ours(self) -> bool:
        current = self._file.read()
        return current is not None and current.holder == self._holder


@contextmanager
def held(path: str, output: str) -> Iterator[None]:
    """Holds the lease at `path`. Once it is lost, each change below `output` raises `UserError`."""
    claim, done, folder = _Claim(path, output), threading.Event(), files.join(output, "")
    claim.take()
    renewer = threading.Thread(target=claim.keep_renewed, args=(done,), daemon=True)
    renewer.start()
    files.guards[folder] = claim.check
    try:
        yield
        claim.check()
    finally:
        done.set()
        renewer.join()
        del files.guards[folder]
        claim.release()
