"""All that earlier releases stored in another form, brought to today's as it is read.

A record's function takes the parsed JSON of an older format, and changes it in place.
"""

import re
from collections.abc import Mapping
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from configs.section import fingerprint
from configs.sections.tables import Feature
from configs.sections.training import PRESETS
from transforms.arrays import whole
from transforms.columns import ATTRIBUTE
from transforms.storage.arrays import Arrays
from transforms.storage.events import UNREAD

Json = dict[str, Any]

_MAY_BE_DISLIKED = re.compile("^filtered out by|is not in `rewards`$|^negative reward$")
_INPUT_KEYS = {
    "a user was erased": "erasures",
    "the model changed": "model",
    "the model has learned other events": "events",
    "the similar items changed": "lists",
    "the `index` settings changed": "index",
    "`publish.pasts` changed": "pasts",
    "`exclude_seen` or `seed` changed": "seed",
    "the catalogue changed": "catalogue",
}
_WEIGHT_PATHS = {
    r"(items|users)/features": r"\1/features/table",
    r"context/table": "query/context/table",
    r"history/": "query/encoder/",
    r"query_tower/": "query/tower/",
    r"frequency/": "estimator/",
    r"/first$": "/hidden/kernel",
    r"/bias$": "/hidden/bias",
    r"/second$": "/last/kernel",
    r"/offset$": "/last/bias",
}
_RECENT_POOLS = 3  # They are now a third as large, so the weights that read them triple.


def manifest(content: Json) -> None:
    content["present"] = content["days"][-1]["last_time"]
    for source in content["sources"]:
        if content["format"] == 1:  # A source was current, or overwritten with later events.
            source["state"] = "earlier" if source["overwritten"] else "current"
        if any(map(_MAY_BE_DISLIKED.search, source["set_aside"])):  # No dislikes were kept.
            source["size"] = UNREAD


def training(content: Json) -> None:
    if "paper" in (settings := content["settings"]):  # Format 1 named the preset by one flag.
        then = {"start_scale": 0.05, "dense_learning_rate": 0.002}
        content["settings"] = PRESETS["paper" if settings["paper"] else "default"] | then | settings
    if config := content.get("rolled_back_config"):
        content["rollback"] = {"config": config, "held": content["held_by_rollback"]}


def export(content: Json) -> None:
    """Of a version or a refusal. Inputs were keyed by sentences, and a rollback left some out."""
    stored = content["inputs"]  # The first release also listed the data set, which is no input now.
    inputs = {key: stored[why] for why, key in _INPUT_KEYS.items() if why in stored}
    content["inputs"] = inputs | {"dislikes": fingerprint(None)}
    if "model" not in inputs:
        content["rollback"] = {}


def items_table(stored: pa.Table, features: Mapping[str, Feature]) -> pa.Table:
    """Format 1 had no release times, and held attributes only as tags such as `genres=Comedy`."""
    if "released_at" in stored.column_names:
        return stored
    tags, stored = whole(stored["tags"]), stored.drop_columns("tags")
    flat, owners = tags.flatten().cast(pa.string()), pc.list_parent_indices(tags).to_numpy()
    for name, feature in sorted(features.items()):
        own = pc.starts_with(flat, f"{name}=").to_numpy(zero_copy_only=False)
        values = pc.utf8_slice_codeunits(flat.filter(own), len(name) + 1)
        splits = np.searchsorted(owners[own], np.arange(len(stored) + 1)).astype(np.int32)
        if feature.type == "multi_hot":
            lists = pa.ListArray.from_arrays(splits, values)
            stored = stored.append_column(ATTRIBUTE + name, lists)
        elif feature.type == "categorical":
            first = pa.array(splits[:-1], mask=np.diff(splits) == 0)
            stored = stored.append_column(ATTRIBUTE + name, values.take(first))
    return stored.append_column("released_at", [np.full(len(stored), np.nan)])


def weights_of_format_1(old: Arrays) -> Arrays:
    """The model's outputs stay the same."""
    new = {_weight_path(name): array for name, array in old.items()}
    for name in ("items/row", "items/trust", "users/row", "users/trust"):
        new[name] = np.roll(new[name], 1)  # The entry for nobody was last.
    new["trend"] = np.append(np.median(new["trend"]), new["trend"])
    if "query/tower/gains" in new:
        width = new["query/tower/gains"].shape[1]
        for name, rows in (("gains", _RECENT_POOLS), ("hidden/kernel", _RECENT_POOLS * width)):
            # Adam's moments follow the gradient and its square.
            for slot, power in (("", 1), ("optimiser/m/", -1), ("optimiser/v/", -2)):
                if (array := new.get(f"{slot}query/tower/{name}")) is not None:
                    array[:rows] *= float(_RECENT_POOLS) ** power
    return new


def scorer_signals(stored: Arrays, repeats: bool, event_types: int) -> list[str]:
    """The signal to which each of a scorer's inputs belongs. At first, none was named."""
    if "signals" in stored:
        return stored["signals"].tolist()
    widths = {"taste": 1, "forecast": 1, "trend": 7, "age": 4, "repeat rate": 1, "release gap": 2}
    widths |= {"likeness": 4, "neighbours": (6 if repeats else 8) + event_types, "kind": 8}
    widths |= {"own": (5 + 2 * event_types) * repeats, "history": 2 + event_types}
    return [name for name, width in widths.items() for _ in range(width)]


def _weight_path(name: str) -> str:
    for pattern, replacement in _WEIGHT_PATHS.items():
        name = re.sub(pattern, replacement, name)
    return name
