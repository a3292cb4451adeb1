"""New versions, rollbacks and damaged versions arrive while the server answers."""

import shutil
import threading
import weakref
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from configs.errors import UserError
from towerline.serve import embedded
from towerline.serve.manager import Manager
from transforms.served import Served
from transforms.storage import versions

BODY = {"instances": [{"user_id": "u1", "history": ["i3"]}]}


def publish(output, number, damaged=False):
    staged = Path(shutil.copytree(versions.newest(output), Path(output, "staged")))
    if damaged:
        (staged / versions.MODEL).write_bytes(b"damaged")
    versions.publish(staged, output, number)


def test_no_request_fails_while_versions_come_and_go(copied_run, ask, monkeypatch, capsys):
    output, sessions, refreshed = copied_run.output, [], threading.Semaphore(0)
    refresh, load = Manager.refresh, Served.__init__

    def counted(manager):
        refresh(manager)
        if manager._output == output:  # The shared server polls too.
            refreshed.release()

    def watched(model, folder):
        load(model, folder, optimised=False)
        sessions.append(weakref.ref(model._session))

    def served_after_a_whole_refresh():
        while refreshed.acquire(blocking=False):
            pass
        assert refreshed.acquire(timeout=120) and refreshed.acquire(timeout=120)
        return ask(port)[1]["model_version_status"][0]["version"]

    def keep_asking():
        statuses = []
        while not done.wait(0.01):
            statuses.append(ask(port, BODY)[0])
        return statuses

    monkeypatch.setattr(embedded, "POLL_SECONDS", 0.05)
    monkeypatch.setattr(Manager, "refresh", counted)
    monkeypatch.setattr(Served, "__init__", watched)
    done = threading.Event()
    with embedded.listening(output, "127.0.0.1") as (port, _), ThreadPoolExecutor() as pool:
        statuses = pool.submit(keep_asking)
        try:
            publish(output, 2)
            versions.withdraw(output, 1)  # As a rollback does.
            assert served_after_a_whole_refresh() == "2"
            assert [session() is None for session in sessions] == [True, False]
            publish(output, 3, damaged=True)
            assert served_after_a_whole_refresh() == "2"
        finally:
            done.set()
        assert set(statuses.result()) == {200}
    assert capsys.readouterr().err.count("Version 2 stays") == 1


def test_a_port_that_is_taken_is_named(finished_run, ports, monkeypatch):
    monkeypatch.setattr(embedded, "Manager", lambda _: None)
    for flag, taken in ("--rest-port", (ports.rest, 0)), ("--grpc-port", (0, ports.grpc)):
        with (
            pytest.raises(UserError, match=flag),
            embedded.listening(finished_run.output, "127.0.0.1", *taken),
        ):
            pass
