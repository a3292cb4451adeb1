"""`compare` and `metrics`: settings and cut-offs tried beside the served model, never over it."""

import shlex
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager

import pandas as pd

from configs.config import Config
from configs.errors import UserError
from configs.loading import ConfigLike, load
from towerline.experiments.split import Cutoff, Split, TestFile, split
from towerline.stages import require_data
from trainer.evaluation.metrics import askers, gains
from trainer.evaluation.stage import measure, model_ranks
from trainer.ops.intervals import Bootstrap
from trainer.records.evaluation import MODEL, Evaluation
from trainer.records.snapshot import Snapshot, Trial
from trainer.status import evaluation_pending
from transforms.runtime.environment import check_keras
from transforms.runtime.exits import storage_errors
from transforms.runtime.progress import say
from transforms.storage import temporary
from transforms.storage.manifest import Manifest

CURRENT = "current config"
VARIABLE = ("model", "sampling", "train", "seed")
"""The keys that change only training. Any other needs new shards, or changes what is measured."""


def compare(
    config: ConfigLike,
    variants: Sequence[str | Sequence[str]],
    cutoff: Cutoff = None,
    test: TestFile = None,
) -> pd.DataFrame:
    """Trains the config and each variant of it on the stored shards, and publishes nothing.

    Args:
        config: A config whose data set has been built.
        variants: Each is a list of overrides, or one string of them with spaces between.
        cutoff: Models learn only the events before this date or time, and are scored on the rest.
        test: A file of events to score in place of the log's.

    Returns:
        One row a model, the current config's first. Each metric has three more columns: `change`
        from the current config on the same queries, and the `low` and `high` end of its 95%
        interval. `seconds` is the time of training.

    Example:
        >>> towerline.compare("shop.yaml", ["model.dimensions=32", "train.epochs=2 seed=1"])
    """
    config = load(config)
    if isinstance(variants, str):
        raise UserError(f"`variants` takes a list, such as [{variants!r}].")
    configs = {CURRENT: config} | dict(_varied(config, variant) for variant in variants)
    cutoffs = sorted(set(config.evaluate.k))
    shown = [*(f"Recall@{k}" for k in cutoffs), f"NDCG@{cutoffs[0]}"]
    rows, by_query = {}, {}
    with _reading(config):
        data = split(config, cutoff, test)
        users = Bootstrap(askers(data.queries), config.seed)
        active = data.scored.catalogue().active
        for name, variant in configs.items():
            say(f"[compare] {name}")
            snapshot, _, seconds = tried(variant, data)
            ranks = model_ranks(snapshot, active, config.exclude_seen, cutoffs[-1])[MODEL]
            by_query[name], row = gains(ranks, cutoffs), {}
            for metric in shown:
                gain = by_query[name][metric]
                change = users.mean(gain - by_query[CURRENT][metric])
                row[metric] = gain.mean()
                row[f"{metric} change"] = change.value
                row |= {f"{metric} low": change.low, f"{metric} high": change.high}
            rows[name] = row | {"seconds": seconds}
    return pd.DataFrame.from_dict(rows, orient="index", dtype=float).rename_axis("settings")


def metrics(config: ConfigLike, cutoff: Cutoff = None, test: TestFile = None) -> pd.DataFrame:
    """Evaluation's figures, for the model and each baseline.

    Args:
        config: A config that has been run.
        cutoff: With this or `test`, a fresh model learns only the events before the cut-off, and
            is scored on the rest. Otherwise the figures are those of the last evaluation.
        test: A file of events to score in place of the log's.

    Returns:
        The columns `method`, `metric` and `value`, and the 95% interval from `low` to `high`.

    Example:
        >>> towerline.metrics("shop.yaml").pivot(index="method", columns="metric", values="value")
    """
    config = load(config)
    if cutoff is None and test is None:
        evaluation, reason = Evaluation.latest(config.output), evaluation_pending(config)
        if evaluation is None or reason:
            raise UserError(f"There are no figures, as {reason}. Run `towerline run` first.")
    else:
        evaluation = backtest(config, cutoff, test)
    rows = [
        (method, metric, estimate.value, estimate.low, estimate.high)
        for method, estimates in evaluation.metrics.items()
        for metric, estimate in estimates.items()
    ]
    return pd.DataFrame(rows, columns=["method", "metric", "value", "low", "high"])


def backtest(config: Config, cutoff: Cutoff, test: TestFile) -> Evaluation:
    """Evaluates a fresh model that has learned only what came before the cut-off."""
    with _reading(config):
        data = split(config, cutoff, test)
        snapshot, _, _ = tried(config, data)
        cutoffs = sorted(set(config.evaluate.k))
        return measure(data.scored, snapshot, cutoffs, config.exclude_seen, config.seed)


def tried(config: Config, data: Split) -> tuple[Snapshot, Trial, float]:
    """What a model trained from scratch makes of the queries, and the seconds that it trained."""
    from trainer.training.ranker import score
    from trainer.training.stage import trained

    with temporary.folder() as scratch:
        config, start = config.model_copy(update={"output": scratch}), time.monotonic()
        record = trained(config, data.training, None)
        assert record is not None  # This process is its own chief.
        seconds = time.monotonic() - start
        return *score(config, data.scored, record, data.queries), seconds


def _varied(config: Config, variant: str | Sequence[str]) -> tuple[str, Config]:
    try:
        overrides = shlex.split(variant) if isinstance(variant, str) else list(variant)
    except ValueError as error:
        raise UserError(f"Cannot read the overrides {variant!r}: {error}.") from None
    varied = load(config, overrides)
    for key, value in varied:
        if key not in VARIABLE and value != getattr(config, key):
            raise UserError(
                f"A comparison shares its shards and queries, so it cannot vary `{key}`. It varies "
                f"{', '.join(VARIABLE)}. Try other keys in another `output`."
            )
    return " ".join(overrides), varied


@contextmanager
def _reading(config: Config) -> Iterator[None]:
    """Takes no lock, as that would stop the scheduled run. So the shards may change under it."""
    check_keras()
    before = require_data(config).manifest.run
    try:
        with storage_errors():
            yield
    except Exception as error:
        now = Manifest.latest(config.output)
        if now and now.run != before:
            raise UserError("A run changed the data set meanwhile. Try again.") from error
        raise
