"""Adds versions to the serving folder, and takes old ones out. Imports no TensorFlow.

Version numbers only grow. A rollback publishes the older weights again under a new number, with a
file that lists the items which have left the catalogue since. The model never returns those.
"""

from collections.abc import Iterable
from pathlib import Path

import numpy as np
import pyarrow as pa

from configs.config import Config
from configs.errors import UserError
from trainer.export.release import deployment
from trainer.export.release.record import Export, Refusal
from transforms.arrays import positions_in
from transforms.dataset import Dataset
from transforms.runtime.progress import say
from transforms.storage import files, versions
from transforms.storage.store import read_table

WITHHELD = "assets/withheld.txt"


def withheld_lines(items: Iterable[int] = ()) -> bytes:
    """An index pads its rows with -1, which is thereby dropped like a withheld item."""
    return "".join(f"{item}\n" for item in (-1, *items)).encode()


def erasures(dataset: Dataset) -> str:
    return dataset.manifest.settings["erased"]


def publish(staged: Path, record: Export, config: Config) -> None:
    record.write(str(staged / versions.RECORD))
    deployment.write(config.output, record.search.kind)
    versions.publish(staged, config.output, record.version)
    tidy(config)


def tidy(config: Config) -> None:
    for version in surplus(config):
        versions.withdraw(config.output, version)


def surplus(config: Config) -> list[int]:
    """Versions beyond `publish.keep`, those that were rolled back or replaced by a copy, and
    those that know a user who has been erased."""
    records = [Export.of(config.output, n) for n in reversed(versions.published(config.output))]
    kept = records[:1]
    for record in records[1:]:
        if record.model < kept[-1].model and record.erasures == kept[0].erasures:
            kept.append(record)
    return [record.version for record in records if record not in kept[: config.publish.keep]]


def rollback(config: Config) -> Export:
    """Serves the model before the current one, which is deleted. Returns the new version's record.

    `towerline run` then publishes nothing until the data or the config changes.
    """
    output = config.output
    versions.newest(output)
    *older, current = (Export.of(output, version) for version in versions.published(output))
    dataset = Dataset.open(output)
    earlier = [record for record in older if record.model < current.model]
    if not earlier:
        raise UserError(
            f"{versions.base_path(output)} holds no model older than version {current.version}. "
            "Older ones go beyond `publish.keep`, and when a user is erased."
        )
    if earlier[-1].erasures != erasures(dataset):
        raise UserError(
            f"Version {earlier[-1].version} knows a user who has been erased since, so it cannot "
            "be served again. Mend the data or the config, and run `towerline run`."
        )
    removed = _removed(output, earlier[-1], dataset)
    record = _republish(config, earlier[-1], removed, current.inputs)
    files.remove(Refusal.path(output))
    say(f"Version {record.version} serves the model of version {record.model} again{_but(record)}.")
    return record


def keep_serving(config: Config, dataset: Dataset) -> str:
    """After a refusal: the served model stays, but not with items that were removed meanwhile."""
    served = Export.latest(config.output)
    if served is None:
        return "Nothing is being served yet."
    outcome = f"Version {served.version} stays in place."
    removed = _removed(config.output, served, dataset)
    before = files.read(files.join(versions.path(config.output, served.version), WITHHELD))
    if withheld_lines(removed) != before:
        record = _republish(config, served, removed, served.inputs)
        outcome = f"The served model stays in place, as version {record.version}{_but(record)}."
    if served.erasures != erasures(dataset):
        outcome += " It still knows users who have been erased, until an export succeeds."
    return outcome


def _but(record: Export) -> str:
    return f", without the items removed since ({record.withheld:,})" if record.withheld else ""


def _removed(output: str, record: Export, dataset: Dataset) -> np.ndarray:
    """The rows of a version's catalogue that today's lacks."""
    path = files.join(versions.path(output, record.version), versions.ITEMS)
    catalogue = dataset.catalogue()
    active = catalogue.ids.filter(pa.array(catalogue.active))
    return np.flatnonzero(positions_in(read_table(path, ["id"])["id"], active) < 0)


def _republish(config: Config, old: Export, removed: np.ndarray, inputs: dict[str, str]) -> Export:
    version = versions.next_number(config.output)
    record = old.model_copy(update={"version": version, "withheld": len(removed), "inputs": inputs})
    with versions.staging(config.output) as staged:
        versions.copy(versions.path(config.output, old.version), str(staged))
        (staged / WITHHELD).write_bytes(withheld_lines(removed))
        publish(staged, record, config)
    return record
