"""From an interaction log to a served retrieval model.

Every command is one of these functions. A config is a path, a dict, or what `load` returns.
Mistakes raise `UserError`. The three commands that have a module to themselves are
`towerline.simulate.simulate`, `towerline.serve.serve` and `towerline.demo.demo`.
"""

from importlib import import_module
from typing import TYPE_CHECKING

import transforms  # noqa: F401  Prepares the environment for TensorFlow.
from configs.config import Config
from configs.errors import DataHeld, OutputBusy, PublishRefused, UserError
from configs.loading import load

if TYPE_CHECKING:
    from towerline.experiments.trials import compare, metrics
    from towerline.init import propose
    from towerline.jobs import batch, labelling_sheet, negatives, vectors
    from towerline.operations.overview import status
    from towerline.operations.remedies import accept, erase, rollback, withdraw
    from towerline.recommender import Explanation, Recommendation, Recommender
    from towerline.stages import evaluate, export, preprocess, run, train
    from transforms.negatives import balanced_negatives
else:
    # Imported on first use: Beam alone takes a second, which `--help` cannot spare.
    _HOMES = {
        "towerline.init": ("propose",),
        "towerline.jobs": ("batch", "labelling_sheet", "negatives", "vectors"),
        "towerline.recommender": ("Explanation", "Recommendation", "Recommender"),
        "towerline.stages": ("evaluate", "export", "preprocess", "run", "train"),
        "towerline.operations.remedies": ("accept", "erase", "rollback", "withdraw"),
        "towerline.operations.overview": ("status",),
        "towerline.experiments.trials": ("compare", "metrics"),
        "transforms.negatives": ("balanced_negatives",),
    }

    def __getattr__(name: str) -> object:
        for home, names in _HOMES.items():
            if name in names:
                return getattr(import_module(home), name)
        raise AttributeError(f"module 'towerline' has no attribute {name!r}")


__all__ = [
    "Config",
    "DataHeld",
    "Explanation",
    "OutputBusy",
    "PublishRefused",
    "Recommendation",
    "Recommender",
    "UserError",
    "accept",
    "balanced_negatives",
    "batch",
    "compare",
    "erase",
    "evaluate",
    "export",
    "labelling_sheet",
    "load",
    "metrics",
    "negatives",
    "preprocess",
    "propose",
    "rollback",
    "run",
    "status",
    "train",
    "vectors",
    "withdraw",
]
