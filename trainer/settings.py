"""Every choice of a training run, from the config and the size of the log."""

from typing import Literal

from pydantic import BaseModel, ConfigDict

from configs.config import Config
from configs.errors import UserError
from configs.section import fingerprint
from transforms.dataset import Dataset

EXAMPLE_BUDGET = 6_000_000  # Epochs stop here, so that the time of a run grows slowly at first.

Negatives = Literal["in-batch", "balanced", "uniform", "skipped", "skipped+uniform"]


class Settings(BaseModel):
    """Fixed at a first run, and kept by the daily updates that follow it."""

    model_config = ConfigDict(frozen=True)

    paper: bool = False
    dimensions: int = 128
    temperature: float = 0.14
    min_count: int = 2
    hash_buckets: int = 1024
    history: int = 32
    exclude_seen: bool = True
    negatives: Negatives = "in-batch"
    correction: Literal["streaming", "counts", "none"] = "streaming"
    uniform_negatives: int = 256
    alpha: float = 0.01
    hashes: int = 3
    shuffled: bool = True
    epochs: int = 1
    batch_size: int = 512
    learning_rate: float = 0.05
    seed: int = 0

    @property
    def pointwise(self) -> bool:
        return self.negatives != "in-batch"

    @property
    def adds_trend(self) -> bool:
        """Whether the loss leaves popularity out of the towers, so that serving must add it."""
        return self.negatives == "balanced" or not (self.paper or self.pointwise)


def choose(config: Config, dataset: Dataset) -> Settings:
    events, items = sum(day.examples for day in dataset.days), len(dataset.catalogue().ids)
    model, sampling, train = config.model, config.sampling, config.train
    paper = model.preset == "paper"
    shuffled = train.order == "shuffled" or (train.order == "auto" and not paper)
    batch_size = train.batch_size or _batch_size(events)
    uniform = sampling.uniform_negatives
    return Settings(
        paper=paper,
        dimensions=model.dimensions or (64 if paper or items > 200_000 else 128),
        temperature=model.temperature or (0.07 if paper else 0.14),
        min_count=model.min_count,
        hash_buckets=model.hash_buckets,
        history=dataset.history,
        exclude_seen=config.exclude_seen,
        negatives=_negatives(config),
        correction=sampling.correction,
        uniform_negatives=min(batch_size // 2, 1024) if uniform is None else uniform,
        alpha=sampling.alpha,
        hashes=sampling.hashes,
        shuffled=shuffled,
        epochs=train.epochs or (min(max(EXAMPLE_BUDGET // events, 1), 20) if shuffled else 1),
        batch_size=batch_size,
        learning_rate=train.learning_rate,
        seed=config.seed,
    )


def config_fingerprint(config: Config) -> str:
    """Changes with any key that shapes the model or its training."""
    sections = (config.model, config.sampling, config.train)
    tables = (config.items, config.users)
    inputs = (config.log.seed_item, config.log.context, *(t and t.features for t in tables))
    return fingerprint(*sections, inputs, config.exclude_seen, config.seed)


def _batch_size(events: int) -> int:
    limits = {128: 10_000, 256: 40_000, 512: 150_000, 1024: 300_000, 2048: 1_000_000}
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
