"""How the log becomes examples, and how the models are trained and measured."""

import re
from typing import Any, Literal

from pydantic import Field, PositiveInt, ValidationInfo, field_validator

from configs.section import Section, is_unset

PRESETS: dict[str, dict[str, Any]] = {
    "default": {
        "encoder": "trainer.model.encoders:RecencyPools",
        "query_tower": "trainer.model.towers:ResidualTower",
        "item_tower": "trainer.model.towers:IdentityTower",
        "temperature": 0.14,
        "start_scale": 0.025,
        "dense_learning_rate": 0.005,
        "dropout": True,
        "half_trust": 8,
        "trend": True,
        "masks_seen": True,
        "warm_frequencies": True,
        "shuffled": True,
        "rescore": True,
    },
    "paper": {  # Yi et al., RecSys 2019
        "encoder": "trainer.model.encoders:MeanPool",
        "query_tower": "trainer.model.towers:PerceptronTower",
        "item_tower": "trainer.model.towers:PerceptronTower",
        "temperature": 0.07,
        "start_scale": 0.05,
        "dense_learning_rate": 0.002,
        "dropout": False,
        "half_trust": 0,
        "trend": False,
        "masks_seen": False,
        "warm_frequencies": False,
        "shuffled": False,
        "rescore": False,
    },
}
"""The settings that each `model.preset` stands for."""


class Data(Section):
    history: int = Field(32, ge=1, le=1000)
    """How many of a user's latest events each example holds."""
    retention_days: int | None = Field(None, ge=1)
    """Keep this many days, counted back from the log's present, and delete what is older."""
    min_count: int = Field(2, ge=1)
    """How often one run must see a feature value to give it an embedding of its own."""
    max_vocabulary: int = Field(1_000_000, ge=0)
    """The most feature values of one table that get an embedding of their own."""
    hash_buckets: int = Field(1024, ge=1)
    """How many embeddings the rare and unseen feature values of one table share."""
    task_events: int = Field(250_000, ge=1)
    """About how many events a worker holds at once, and so the size of a large day's shards."""


class Model(Section):
    preset: Literal["default", "paper"] = "default"
    """`paper` is the model of Yi et al.: mean history, no dropout, no trend, days in order."""
    dimensions: int | None = Field(None, ge=2, le=1024)
    """The width of the towers' outputs: 64."""
    temperature: float | None = Field(None, ge=0.005, le=100)
    """Divides the towers' cosine in the loss: 0.14, or 0.07 for `paper`."""
    min_count: int = Field(2, ge=1)
    """How many training examples earn an id its own embedding row. Rarer ids share hashed rows."""
    hash_buckets: int = Field(1024, ge=1, le=1 << 24)
    """How many hashed rows the rare and unseen ids of a table share."""
    rescore: bool | None = Field(None, exclude_if=is_unset)
    """Whether a second stage reorders the towers' candidates: true, or false for `paper`."""
    encoder: str | None = Field(None, exclude_if=is_unset)
    """Your own history encoder, a Keras layer: `file.py:Class` or `package.module:Class`."""
    query_tower: str | None = Field(None, exclude_if=is_unset)
    """Your own query tower, named in the same way."""
    item_tower: str | None = Field(None, exclude_if=is_unset)
    """Your own item tower, named in the same way."""

    @property
    def rescores(self) -> bool:
        return PRESETS[self.preset]["rescore"] if self.rescore is None else self.rescore

    @field_validator("encoder", "query_tower", "item_tower", mode="before")
    @classmethod
    def _named(cls, layer: object, info: ValidationInfo) -> object:
        """From Python, the class itself will do."""
        if isinstance(layer, type):
            layer = f"{layer.__module__}:{layer.__qualname__}"
        if isinstance(layer, str) and not re.fullmatch(r".+:[\w.]+", layer):
            raise ValueError(
                "name a class at the top level of a file, as `file.py:Class` or "
                "`package.module:Class`"
            )
        is_file = isinstance(layer, str) and re.search(r"\.py:\w+$", layer)
        return info.context(layer) if is_file and info.context else layer


class Sampling(Section):
    correction: Literal["streaming", "counts", "none"] = "streaming"
    """Where an item's chance of being in a batch comes from: the stream, or counts of the log."""
    uniform_negatives: int | None = Field(None, ge=0, le=1 << 17)
    """Items drawn from the whole catalogue for each batch: half the batch size, up to 1,024."""
    alpha: float = Field(0.01, gt=0, le=1)
    """How fast the streaming estimate forgets."""
    hashes: int = Field(3, ge=1, le=16)
    """How many independent hashes the streaming estimate uses."""


class Train(Section):
    objective: Literal["softmax", "pointwise"] = "softmax"
    """A softmax over sampled items, or a logistic loss on single pairs."""
    negatives: Literal["auto", "balanced", "uniform", "skipped", "skipped+uniform"] = "auto"
    """For `pointwise`. `auto` is `skipped+uniform` with `log.label`, and otherwise `balanced`."""
    order: Literal["auto", "shuffled", "days"] = "auto"
    """How a first run reads the log. `auto` is `days` for `paper`, and otherwise `shuffled`."""
    epochs: int | None = Field(None, ge=1, le=10_000)
    """Passes over the training days. By default 4, and fewer as the log grows. A shuffled run
    keeps its best epoch, and stops when validation stops gaining."""
    batch_size: int | None = Field(None, ge=2, le=1 << 17)
    """Examples in a step, over all replicas: from 128 to 4,096 as the log grows."""
    learning_rate: float = Field(0.05, gt=0, le=10)
    """Adagrad's rate for the embedding tables."""


class Evaluate(Section):
    k: tuple[PositiveInt, ...] = Field((10, 50, 100), min_length=1)
    """The list lengths at which Recall, NDCG and MRR are measured."""
    queries: PositiveInt = 10_000
    """The most held-out events to score. Beyond it they are sampled."""


class Similar(Section):
    labels: str | None = None
    """A CSV file of judged pairs, with the columns `seed`, `item` and `relevant` (1 or 0). With
    it, `similar_items` serves debiased lists; without it, the item tower's nearest neighbours."""
    preset: Literal["default", "paper"] = "default"
    """`paper` keeps to Schnabel and Bennett's seven features and hinge loss."""
    session_items: int = Field(1000, ge=2)
    """The most distinct items that count from one session. A larger session is sampled down."""
    pairs: int = Field(30_000_000, ge=1)
    """How many co-occurring pairs are stored, shared equally among items; at least 100 an item."""
    candidates: int = Field(200_000, ge=1)
    """Lists are drawn from this many items, the most popular. Every item still gets a list."""
