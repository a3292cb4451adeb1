"""Keeps the newest published version in service, and swaps it without dropping a request."""

import ctypes
import gc
import sys
import time
import weakref

from configs.errors import UserError
from towerline.serve.version import Servable
from trainer.export.release.deployment import MODEL_NAME
from transforms.runtime.progress import say
from transforms.storage import versions

RETRY_SECONDS = 60


class NotFound(UserError):
    """A request named a model or a version that is not being served."""


class Manager:
    def __init__(self, output: str) -> None:
        self._output = output
        self._current = versions.load_newest(output, Servable)
        self._failed: tuple[int | None, float] = (None, -RETRY_SECONDS)
        say(f"Loaded version {self._current.number}.")

    def find(self, name: str, number: int | None = None, label: str | None = None) -> Servable:
        """A request keeps the version that it is given until it has its answer."""
        current = self._current
        if name != MODEL_NAME:
            raise NotFound(f"There is no model {name!r}. This server has {MODEL_NAME!r}.")
        if label:
            raise UserError(f"No version has the label {label!r}.")
        if number not in (None, current.number):
            raise NotFound(f"Version {number} is not being served. Version {current.number} is.")
        return current

    def refresh(self) -> None:
        """Loads and warms a newly published version beside the old one, and then lets that go."""
        newest = None
        try:
            newest = max(versions.published(self._output), default=self._current.number)
            if newest == self._current.number or self._failed_lately(newest):
                return
            folder = versions.path(self._output, newest)
            old, self._current = weakref.ref(self._current), Servable(folder)
        except Exception as error:  # Whatever is wrong with the folder, the old version can answer.
            if not self._failed_lately(newest):
                say(f"Version {self._current.number} stays, as no newer one loads: {error}")
                self._failed = (newest, time.monotonic())
            return
        say(f"Loaded version {newest}.")
        _free(old)

    def _failed_lately(self, number: int | None) -> bool:
        return self._failed[0] == number and time.monotonic() < self._failed[1] + RETRY_SECONDS


def _free(old: weakref.ref[Servable]) -> None:
    """A graph is full of cycles, so only the collector frees it, once its last request is over."""
    for _ in range(20):
        was_held = old() is not None
        gc.collect()
        if not was_held:
            break
        time.sleep(0.25)
    if sys.platform == "linux":  # glibc keeps freed pages, so the process would seem to grow.
        ctypes.CDLL(None).malloc_trim(0)
