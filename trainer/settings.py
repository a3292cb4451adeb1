"""Every choice of a training run, from the config, its preset and the size of the log."""

import pkgutil
import runpy
from collections.abc import Callable
from pathlib import Path
from typing import Any, Literal, Self

from pydantic import BaseModel, ConfigDict

from configs.config import Config
from configs.errors import UserError
from configs.section import fingerprint
from configs.sections.training import PRESETS
from transforms.dataset import Dataset

EXAMPLE_BUDGET = 1_000_000  # Epochs stop here, so that the time of a run grows slowly at first.
MOST_EPOCHS = 4
MOST_TYPES = 8

Negatives = Literal["in-batch", "balanced", "uniform", "skipped", "skipped+uniform"]


class Settings(BaseModel):
    """Fixed at a first run, and kept by the daily updates that follow it."""

    model_config = ConfigDict(frozen=True)

    encoder: str
    query_tower: str
    item_tower: str
    temperature: float
    start_scale: float  # the standard deviation of an id's first vector
    dense_learning_rate: float
    dropout: bool  # on events, inputs and ids
    half_trust: int  # An id with this many examples counts half, and features make up the rest.
    trend: bool  # Whether the loss is given each period's popularity.
    masks_seen: bool  # Whether, with `exclude_seen`, a user's own items are no negatives.
    warm_frequencies: bool  # Whether the streaming estimate starts from counts.
    shuffled: bool
    rescore: bool

    dimensions: int = 64
    min_count: int = 2
    hash_buckets: int = 1024
    history: int = 32
    event_types: int = 0  # how many are told apart; any later ones count as the last
    exclude_seen: bool = True
    negatives: Negatives = "in-batch"
    correction: Literal["streaming", "counts", "none"] = "streaming"
    uniform_negatives: int = 256
    alpha: float = 0.01
    hashes: int = 3
    epochs: int = 1
    batch_size: int = 512
    learning_rate: float = 0.05
    seed: int = 0

    @classmethod
    def of(cls, preset: str = "default", **changes: Any) -> Self:
        """A preset's settings, with the changes that are not None."""
        return cls(**PRESETS[preset] | {key: v for key, v in changes.items() if v is not None})

    @property
    def pointwise(self) -> bool:
        return self.negatives != "in-batch"

    @property
    def adds_trend(self) -> bool:
        """Whether the loss leaves popularity out of the towers, so that serving must add it."""
        return self.negatives == "balanced" or (self.trend and not self.pointwise)


def choose(config: Config, dataset: Dataset) -> Settings:
    events = sum(day.examples for day in dataset.days)
    model, sampling, train = config.model, config.sampling, config.train
    preset = PRESETS[model.preset]
    shuffled = preset["shuffled"] if train.order == "auto" else train.order == "shuffled"
    epochs = min(max(EXAMPLE_BUDGET // events, 1), MOST_EPOCHS) if shuffled else 1
    batch_size = train.batch_size or _batch_size(events)
    uniform = sampling.uniform_negatives
    given = dict(model) | dict(sampling) | dict(train)  # Most settings have their key's name.
    derived: dict[str, Any] = {
        "rescore": model.rescores,
        "history": dataset.history,
        "event_types": min(len(dataset.event_types), MOST_TYPES),
        "negatives": _negatives(config),
        "uniform_negatives": min(batch_size // 2, 1024) if uniform is None else uniform,
        "shuffled": shuffled,
        "epochs": train.epochs or epochs,
        "batch_size": batch_size,
    }
    return Settings.of(**given | derived, exclude_seen=config.exclude_seen, seed=config.seed)


def config_fingerprint(config: Config) -> str:
    """Changes with any key that shapes the model or its training, and with a user's own layers."""
    model = config.model
    sections = (model, config.sampling, config.train)
    tables = (config.items, config.users)
    inputs = (config.log.seed_item, config.log.context, *(t and t.features for t in tables))
    own_code = source_digests(model.encoder, model.query_tower, model.item_tower)
    return fingerprint(*sections, inputs, config.exclude_seen, config.seed, *own_code)


def _batch_size(events: int) -> int:
    limits = {128: 10_000, 256: 25_000, 512: 60_000, 1024: 250_000, 2048: 3_000_000}
    return next((size for size, limit in limits.items() if events < limit), 4096)


def _negatives(config: Config) -> Negatives:
    train = config.train
    if train.objective == "softmax":
        return "in-batch"
    if train.negatives == "auto":
        return "skipped+uniform" if config.log.label else "balanced"
    if "skipped" in train.negatives and not config.log.label:
        raise UserError(
            f"train.negatives: {train.negatives} needs the log's shown-but-skipped rows. "
            "Name their column in log.label, or choose `balanced`."
        )
    return train.negatives


def layer_class(name: str) -> Callable:
    place, _, attribute = name.rpartition(":")
    try:
        if place.endswith(".py"):
            return runpy.run_path(place)[attribute]
        return pkgutil.resolve_name(name)
    except (ImportError, OSError, AttributeError, KeyError, ValueError) as error:
        raise UserError(
            f"Cannot load the layer {name}: {type(error).__name__}: {error}. Name it as "
            "`file.py:Class`, beside the config, or as `package.module:Class`."
        ) from error


def source_digests(*names: str | None) -> list[str]:
    """Of the files among `names`, so that an edited layer is trained afresh."""
    paths = (Path(name.rpartition(":")[0]) for name in names if name)
    return [fingerprint(p.read_bytes()) for p in paths if p.suffix == ".py" and p.is_file()]
