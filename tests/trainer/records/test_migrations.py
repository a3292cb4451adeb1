"""Records as earlier releases wrote them, taken from those releases' own output folders."""

import json
import tarfile
from pathlib import Path

from trainer.records.export import Export
from trainer.records.training import Rollback, TrainingRecord

RELEASED = Path(__file__).parents[2] / "released"
CHECKPOINT, VERSION = "checkpoints/record.json", "serving/2/assets.extra/towerline.json"


def stored(folder, name):
    with tarfile.open(RELEASED / f"{folder}.tar.xz") as archive:
        member = next(member for member in archive if member.name.endswith(name))
        return json.load(archive.extractfile(member))


def read(kind, content):
    return kind.from_json(json.dumps(content).encode(), "record.json")


def test_a_checkpoint_that_was_rolled_back_to_keeps_its_rollback():
    content = stored("format-2", CHECKPOINT)
    assert read(TrainingRecord, content).rollback == Rollback()
    content |= {"rolled_back_config": "rejected", "held_by_rollback": ["2024-01-10"]}
    record = read(TrainingRecord, content)
    assert record.rollback == Rollback(config="rejected", held=["2024-01-10"])
    assert record.config == content["config"]


def test_a_version_that_a_rollback_published_is_served_until_there_are_new_events():
    content = stored("format-2", VERSION)
    plain = read(Export, content)
    assert plain.rollback is None and {"model", "lists"} < plain.held_to.keys()
    del content["inputs"]["the model changed"], content["inputs"]["the similar items changed"]
    rolled_back = read(Export, content)
    assert rolled_back.rollback == Rollback()
    assert rolled_back.held_to.keys() == plain.held_to.keys() - {"model", "lists"}
    assert rolled_back.held_to["events"] == content["inputs"]["the model has learned other events"]


def test_a_version_of_the_first_release_keeps_the_inputs_that_still_count():
    content = stored("format-1", VERSION)
    record = read(Export, content)
    assert record.rollback is None
    assert record.inputs.keys() == {"erasures", "model", "lists", "index", "seed", "dislikes"}
    assert record.inputs["model"] == content["inputs"]["the model changed"]
