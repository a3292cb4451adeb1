import json
import os
import re
import signal
import subprocess
import sys

import pytest

from configs.errors import UserError
from pipeline.preprocess.status import pending
from transforms.dataset import Dataset

# Dies as a shard is about to appear, when other files of the run already have.
KILLED = """
import os, signal, sys
from configs.config import Config
from pipeline.preprocess.stage import preprocess
def kill(event, arguments):
    if event == "os.rename" and "day=2024-01-03" in arguments[1]:
        os.kill(os.getpid(), signal.SIGKILL)
sys.addaudithook(kill)
preprocess(Config.model_validate_json(sys.argv[1]))
"""


def test_a_killed_run_leaves_the_old_data_set_and_the_next_completes(shop):
    events = shop.write("0.csv", shop.day(0))
    before = shop.examples(shop.run())
    events += shop.write("1.csv", shop.day(1) + shop.day(2))

    killed = subprocess.run([sys.executable, "-c", KILLED, shop.config().model_dump_json()])

    assert killed.returncode == -signal.SIGKILL and list(shop.output.rglob("*.partial"))
    assert shop.examples(Dataset.open(str(shop.output))) == before
    shop.assert_holds(shop.run(), events)
    assert not list(shop.output.rglob("*.partial"))


def test_damaged_files_are_named_and_rebuilt_where_they_can_be(shop):
    events = [event for n in range(3) for event in shop.write(f"{n}.csv", shop.day(n))]
    first = shop.run()
    shard = first.days[1].files[0]
    os.truncate(shard, 100)
    assert shard in pending(shop.config())
    os.truncate(first.store.path(first.manifest.sources[2].segments[0].file.name), 100)

    second = shop.run()
    shop.assert_holds(second, events)
    assert second.fingerprint == first.fingerprint and second.manifest.days_built == 2

    items = second.store.path(second.manifest.entities["items"].file.name)
    with open(items, "r+b") as file:
        file.seek(60)
        file.write(b"\xff\xff")
    with pytest.raises(UserError, match=re.escape(items)):
        second.catalogue()
    os.remove(items)
    third = shop.run()
    shop.assert_holds(third, events)
    assert third.lineage != first.lineage

    (shop.log / "0.csv").unlink()
    only_copy = third.store.path(third.manifest.sources[0].segments[0].file.name)
    os.truncate(only_copy, 100)
    with pytest.raises(UserError, match=rf"{re.escape(only_copy)}.*only copy.*0\.csv"):
        shop.run()


@pytest.mark.parametrize(
    ("content", "message"),
    [(json.dumps({"format": 99}), "Upgrade towerline"), ('{"format": 1, "da', "is damaged")],
)
def test_a_newer_or_damaged_manifest_is_refused(shop, content, message):
    shop.write("0.csv", shop.day(0))
    shop.output.mkdir()
    (shop.output / "manifest.json").write_text(content)
    with pytest.raises(UserError, match=message):
        shop.run()
