"""Adds versions to the serving folder, and takes old ones out.

Version numbers only grow. A rollback or a change of stock publishes a copy of a version under a new
number, with today's filter columns and a list of the items that have left the catalogue since. The
model never returns those.
"""

from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path

import numpy as np
import pyarrow as pa

from configs.config import Config
from trainer.export.release import deployment
from trainer.records import checkpoints
from trainer.records.export import Export, surplus
from trainer.status import BESIDE_WEIGHTS, export_inputs
from transforms.arrays import positions_in, whole
from transforms.columns import Catalogue
from transforms.dataset import Dataset
from transforms.storage import files, versions
from transforms.storage.store import read_table

WITHHELD = "assets/withheld.txt"


def withheld_lines(items: Iterable[int] = ()) -> bytes:
    """An index pads its rows with -1, which is thereby dropped like a withheld item."""
    return "".join(f"{item}\n" for item in (-1, *items)).encode()


def erasures(dataset: Dataset) -> str:
    return dataset.manifest.settings["erased"]


def knows_erased(output: str) -> bool:
    """Whether the served version was made before the last erasure."""
    served = Export.latest(output)
    return served is not None and served.erasures != erasures(Dataset.open(output))


def publish(staged: Path, record: Export, config: Config) -> None:
    if (staged / versions.DISLIKES).exists():
        (staged / versions.DISLIKES).write_bytes(_dislikes(staged, config.output))
    record.write(str(staged / versions.RECORD))
    deployment.write(config.output, record.search.kind)
    versions.publish(staged, config.output, record.version)
    tidy(config)


def _dislikes(staged: Path, output: str) -> bytes:
    dataset = Dataset.open(output)
    if dataset.manifest.dislikes is None:
        return b""
    from trainer.export.model.users import dislikes_file  # Which imports TensorFlow.

    items = read_table(str(staged / versions.ITEMS), ["id"])["id"]
    return dislikes_file(dataset.store.read(dataset.manifest.dislikes.file), whole(items))


def tidy(config: Config) -> None:
    """Checkpoints go first, since after a kill only a surplus version brings a run back here."""
    unwanted = surplus(config)
    checkpoints.prune(config.output, unwanted)
    for version in unwanted:
        versions.withdraw(config.output, version)


def keep_serving(config: Config, dataset: Dataset) -> str:
    """After a refusal: the served model stays, but follows the catalogue."""
    served = Export.latest(config.output)
    if served is None:
        return "Nothing is being served yet."
    outcome = f"Version {served.version} stays in place."
    removed = _removed(config.output, served, dataset)
    before = files.read(files.join(versions.path(config.output, served.version), WITHHELD))
    if _followed(config, served) != served.inputs or withheld_lines(removed) != before:
        record = republish(config, served)
        outcome = (
            f"The served model stays in place, as version {record.version}"
            f"{without_removed(record)}."
        )
    if knows_erased(config.output):
        outcome += " It still knows users who have been erased, until an export succeeds."
    return outcome


def covers_catalogue(output: str, record: Export, dataset: Dataset) -> bool:
    """Whether a copy of this version can serve today's catalogue."""
    has_items = (positions_in(_listed(dataset), _items(output, record)) >= 0).all()
    can_dislike = record.has(output, versions.DISLIKES) or dataset.manifest.dislikes is None
    return bool(has_items) and record.has(output, versions.ATTRIBUTES) and can_dislike


def still_listed(output: str, record: Export, catalogue: Catalogue) -> Catalogue:
    """Today's catalogue, without the items that this version does not have."""
    is_known = positions_in(catalogue.ids, _items(output, record)) >= 0
    return replace(catalogue, active=catalogue.active & is_known)


def republish(config: Config, old: Export) -> Export:
    """Publishes a copy of a version that follows today's catalogue. Returns its record."""
    output, dataset = config.output, Dataset.open(config.output)
    removed, inputs = _removed(output, old, dataset), _followed(config, old)
    changes = {"version": versions.next_number(output), "withheld": len(removed), "inputs": inputs}
    record = old.model_copy(update=changes)
    with versions.staging(output) as staged:
        versions.copy(versions.path(output, old.version), str(staged))
        (staged / WITHHELD).write_bytes(withheld_lines(removed))
        if old.inputs.get("catalogue") not in (None, inputs["catalogue"]):
            from trainer.export.filters.attributes import rewrite  # Which imports TensorFlow.

            rewrite(staged, dataset.catalogue(), config)
        publish(staged, record, config)
    return record


def without_removed(record: Export) -> str:
    return f", without the items removed since ({record.withheld:,})" if record.withheld else ""


def _followed(config: Config, version: Export) -> dict[str, str]:
    """The inputs that a copy of this version would have."""
    now = export_inputs(config)
    taken_in = {key: now[key] for key in BESIDE_WEIGHTS}
    if not version.has(config.output, versions.DISLIKES):
        del taken_in["dislikes"]
    return version.inputs | taken_in


def _removed(output: str, record: Export, dataset: Dataset) -> np.ndarray:
    """The rows of a version's catalogue that today's lacks."""
    return np.flatnonzero(positions_in(_items(output, record), _listed(dataset)) < 0)


def _items(output: str, record: Export) -> pa.Array:
    path = files.join(versions.path(output, record.version), versions.ITEMS)
    return whole(read_table(path, ["id"])["id"])


def _listed(dataset: Dataset) -> pa.Array:
    catalogue = dataset.catalogue()
    return catalogue.ids.filter(pa.array(catalogue.active))
