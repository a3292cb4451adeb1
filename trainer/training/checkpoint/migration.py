"""Turns the weights of a format 1 checkpoint into today's. The model's outputs stay the same."""

import re

import numpy as np

from trainer.training.checkpoint.archive import Arrays

_PATHS = {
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


def from_format_1(old: Arrays) -> Arrays:
    new = {_path(name): array for name, array in old.items()}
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


def _path(name: str) -> str:
    for pattern, replacement in _PATHS.items():
        name = re.sub(pattern, replacement, name)
    return name
