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
from configs.section import fingerprint
from trainer.export.release import deployment
from trainer.export.release.record import NEW_CATALOGUE, Export
from trainer.training.resuming import checkpoints
from transforms.arrays import positions_in, whole
from transforms.columns import Catalogue
from transforms.dataset import Dataset
from transforms.storage import files, versions
from transforms.storage.manifest import Manifest
from transforms.storage.store import read_table

WITHHELD = "assets/withheld.txt"
ATTRIBUTES = "assets/attributes.index"
RETENTION_GRACE = 10 * 86_400 * 1_000_000
"""Under retention, a version goes once it is ten days behind: it knows users who have expired."""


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
    from trainer.export.model.dislikes import dislikes_file  # Which imports TensorFlow.

    items = read_table(str(staged / versions.ITEMS), ["id"])["id"]
    return dislikes_file(dataset.store.read(dataset.manifest.dislikes.file), whole(items))


def tidy(config: Config) -> None:
    """Checkpoints go first, since after a kill only a surplus version brings a run back here."""
    unwanted = surplus(config)
    checkpoints.prune(config.output, unwanted)
    for version in unwanted:
        versions.withdraw(config.output, version)


def surplus(config: Config) -> list[int]:
    """Versions beyond `publish.keep`, those that were rolled back or replaced by a copy, and
    those that know users who were erased or have long expired."""
    records = Export.all(config.output)[::-1]
    kept = records[:1]
    for record in records[1:]:
        behind = kept[0].learned_until - record.learned_until
        is_expired = config.data.retention_days and behind > RETENTION_GRACE
        if record.model < kept[-1].model and record.erasures == kept[0].erasures and not is_expired:
            kept.append(record)
    return [record.version for record in records if record not in kept[: config.publish.keep]]


def keep_serving(config: Config, dataset: Dataset) -> str:
    """After a refusal: the served model stays, but follows the catalogue."""
    served = Export.latest(config.output)
    if served is None:
        return "Nothing is being served yet."
    outcome = f"Version {served.version} stays in place."
    removed = _removed(config.output, served, dataset)
    before = files.read(files.join(versions.path(config.output, served.version), WITHHELD))
    catalogue = catalogue_input(config, dataset.manifest)
    was_edited = served.inputs.get(NEW_CATALOGUE, catalogue) != catalogue
    if was_edited or withheld_lines(removed) != before:
        record = republish(config, served, served.inputs)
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
    return bool(has_items) and has_attributes(output, record) and not lacks_dislikes(output, record)


def lacks_dislikes(output: str, record: Export) -> bool:
    """Whether there are dislikes, and this version has no place for them."""
    path = files.join(versions.path(output, record.version), versions.DISLIKES)
    return Dataset.open(output).manifest.dislikes is not None and not files.exists(path)


def still_listed(output: str, record: Export, catalogue: Catalogue) -> Catalogue:
    """Today's catalogue, without the items that this version does not have."""
    is_known = positions_in(catalogue.ids, _items(output, record)) >= 0
    return replace(catalogue, active=catalogue.active & is_known)


def has_attributes(output: str, record: Export) -> bool:
    """Whether its filter columns can be rewritten. The first release kept them in the graph."""
    return files.exists(files.join(versions.path(output, record.version), ATTRIBUTES))


def republish(config: Config, old: Export, inputs: dict[str, str]) -> Export:
    """Publishes a copy of a version that follows today's catalogue. Returns its record."""
    output, dataset = config.output, Dataset.open(config.output)
    removed, catalogue = _removed(output, old, dataset), catalogue_input(config, dataset.manifest)
    record = old.model_copy(
        update={
            "version": versions.next_number(output),
            "withheld": len(removed),
            "inputs": inputs | {NEW_CATALOGUE: catalogue},
        }
    )
    with versions.staging(output) as staged:
        versions.copy(versions.path(output, old.version), str(staged))
        (staged / WITHHELD).write_bytes(withheld_lines(removed))
        if old.inputs.get(NEW_CATALOGUE, catalogue) != catalogue:
            from trainer.export.filters.attributes import rewrite  # Which imports TensorFlow.

            rewrite(staged, dataset.catalogue(), config)
        publish(staged, record, config)
    return record


def without_removed(record: Export) -> str:
    return f", without the items removed since ({record.withheld:,})" if record.withheld else ""


def catalogue_input(config: Config, manifest: Manifest | None) -> str:
    """A fingerprint of what a copy of a version can take in: the items table and the dislikes."""
    dislikes = [manifest.dislikes.digest] if manifest and manifest.dislikes else []
    return fingerprint(config.items and manifest and manifest.catalogue_fingerprint, *dislikes)


def _removed(output: str, record: Export, dataset: Dataset) -> np.ndarray:
    """The rows of a version's catalogue that today's lacks."""
    return np.flatnonzero(positions_in(_items(output, record), _listed(dataset)) < 0)


def _items(output: str, record: Export) -> pa.Array:
    path = files.join(versions.path(output, record.version), versions.ITEMS)
    return whole(read_table(path, ["id"])["id"])


def _listed(dataset: Dataset) -> pa.Array:
    catalogue = dataset.catalogue()
    return catalogue.ids.filter(pa.array(catalogue.active))
