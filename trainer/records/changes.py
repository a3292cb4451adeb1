"""How the data set differs from what a checkpoint learned. Imports no TensorFlow."""

import hashlib

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from configs.section import fingerprint
from trainer.records.training import TrainingRecord
from transforms.dataset import Dataset, Day

SMALL_CORRECTION = 0.05
"""A correction of up to this share of a day is learned on top. A larger one is unlearned first."""


def changed_days(dataset: Dataset, record: TrainingRecord) -> list[Day]:
    """The days that the model has passed, and that have since had events added or corrected.

    A day that only lost an erased user has nothing to teach. Events that follow the model's last
    one do not change their day either, since an update learns them as new.
    """
    changed = []
    for day in dataset.days:
        learned, known = record.days.get(day.name, (0, ""))
        if day.first_time >= record.learned_until or day.fingerprint == known:
            continue
        superseded, _ = _taken_out_since(dataset, record, day.name)
        if superseded or not dataset.timed:
            changed.append(day)
        elif day.last_time >= record.learned_until:
            if _events_passed(dataset, record, day) > learned:
                changed.append(day)
        elif day.examples >= learned:
            changed.append(day)
    return changed


def withdrawn_days(dataset: Dataset, record: TrainingRecord) -> list[str]:
    """The days of which the model learned events that are now withdrawn or held."""
    days = {day.name: day for day in dataset.days}
    return [
        name
        for name, (learned, _) in record.days.items()
        if _taken_out_since(dataset, record, name)[1] > 0
        and name not in record.rollback.held
        and (name not in days or _events_passed(dataset, record, days[name]) < learned)
    ]


def mended_days(dataset: Dataset, record: TrainingRecord) -> list[str]:
    """The days of which a correction has superseded much that the model learned."""
    return [
        name
        for name, (learned, _) in record.days.items()
        if _taken_out_since(dataset, record, name)[0] > max(SMALL_CORRECTION * learned, 1)
    ]


def days_after_erasure(dataset: Dataset, record: TrainingRecord) -> dict[str, tuple[int, str]]:
    """The record's `days`, in which those that only lost an erased user count as learned."""
    altered = {day.name for day in changed_days(dataset, record)}
    altered.update(withdrawn_days(dataset, record), record.rollback.held)
    return record.days | {
        day.name: (day.examples, day.fingerprint)
        for day in dataset.days
        if day.last_time < record.learned_until and day.name not in altered
    }


def apart_from_stock(dataset: Dataset) -> str:
    """A fingerprint of the data set without the item features that change from hour to hour.

    Those are numbers, such as a price, and flags, such as `in_stock`. Filters see their new values
    at once, and the towers at the next update.
    """
    manifest, catalogue = dataset.manifest, dataset.catalogue()
    bags = catalogue.features
    lasting = ~_is_stock(dataset)[bags.values]
    splits = np.append(0, np.cumsum(lasting))[bags.splits]
    items = hashlib.sha256()
    for array in (splits, bags.values[lasting], bags.weights[lasting]):
        items.update(array.tobytes())
    for array in (catalogue.active, catalogue.released, catalogue.released_at):
        items.update(array.tobytes())
    return fingerprint(
        dataset.lineage,
        manifest.settings["examples"],
        [(day.name, day.fingerprint) for day in dataset.days],
        manifest.entities["users"].digest,
        items.hexdigest(),
    )


def _is_stock(dataset: Dataset) -> np.ndarray:
    """For each feature index of the items, whether it is of a number or a flag."""
    if "items" not in dataset.manifest.features:
        return np.zeros(0, bool)
    tokens = dataset.tokens("items")
    is_stock = np.zeros(len(tokens), bool)
    for name, feature in dataset.manifest.features["items"].features.items():
        own = np.asarray(pc.fill_null(pc.starts_with(tokens, f"{name}="), pa.scalar(False)))
        if feature.type == "numeric" or (feature.type == "categorical" and own.sum() <= 2):
            is_stock |= own
    return is_stock


def _taken_out_since(dataset: Dataset, record: TrainingRecord, day: str) -> tuple[int, int]:
    """How many more of a day's rows are superseded, and how many more are withdrawn or held."""
    now, then = (counts.get(day, (0, 0)) for counts in (dataset.taken_out, record.taken_out))
    return now[0] - then[0], now[1] - then[1]


def _events_passed(dataset: Dataset, record: TrainingRecord, day: Day) -> int:
    """How many of a day's events lie before the end of what the model learned."""
    if day.last_time < record.learned_until:
        return day.examples
    return len(dataset.interactions(day.first_time, record.learned_until).time)
