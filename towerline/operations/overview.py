"""What is served, what is held, and what the next run would do. Imports no TensorFlow."""

import pandas as pd
from pydantic import BaseModel

from configs.config import Config
from configs.errors import Rejected, UserError
from configs.loading import ConfigLike, load
from towerline.operations.work import STAGES, Done, served_lag
from trainer.ops.intervals import Estimate
from trainer.records.evaluation import Evaluation
from trainer.records.export import Export
from trainer.records.training import TrainingRecord
from trainer.settings import config_fingerprint
from trainer.status import evaluation_pending, refusal
from transforms.reading import day_of
from transforms.runtime.exits import storage_errors
from transforms.storage import versions
from transforms.storage.manifest import Manifest, day_name


class Serving(BaseModel):
    version: int
    path: str
    model: int
    """The version that first held these weights."""
    newest_day: str | None
    """The last day that it learned. None for a log without times."""
    items: int
    comparison: str
    """What the gate found when the model was first published."""


class Hold(BaseModel):
    name: str
    """A date, or "catalogue"."""
    rows: int
    reasons: list[str]


class Status(BaseModel):
    serving: Serving | None
    versions: list[int]
    present: str | None
    """The time that the log has reached, in ISO 8601. None for a log without times."""
    behind: str | None
    """Why the served model is over three days behind the log, if holds or refusals keep it so."""
    refusal: str | None
    """Why the gate refused the newest model, if it did."""
    has_rolled_back_settings: bool
    """Whether training ignores the config's model settings, since their model was rolled back."""
    held: list[Hold]
    withdrawn: list[str]
    next_run: dict[str, str]
    """The stages that the next run would do, each with its reason."""


class Gate(BaseModel):
    verdict: str
    """`published`, `refused`, or `not run`."""
    reason: str | None


class Outcome(BaseModel):
    """What `towerline run --json` prints."""

    exit_code: int
    stages: Done
    gate: Gate
    serving: Serving | None
    behind: str | None
    held: list[Hold]
    metrics: dict[str, dict[str, Estimate]]
    """By method, and then by metric."""


def status(config: ConfigLike) -> Status:
    """Describes an output folder. It changes nothing, and needs no lock.

    Args:
        config: A config, or its path.

    Example:
        >>> towerline.status("shop.yaml").next_run
        {'preprocess': '1 new log file', 'train': 'if preprocess changes its inputs', ...}
    """
    config = load(config)
    with storage_errors():
        manifest, training = Manifest.latest(config.output), TrainingRecord.latest(config.output)
        settings = config_fingerprint(config)
        return Status(
            serving=_serving(config),
            versions=versions.published(config.output),
            present=_present(manifest),
            behind=served_lag(config),
            refusal=refusal(config),
            has_rolled_back_settings=bool(
                training and training.config != settings == training.rollback.config
            ),
            held=_held(manifest),
            withdrawn=manifest.withdrawn if manifest else [],
            next_run=_next_run(config),
        )


def outcome(config: Config, done: Done, rejection: Rejected | None) -> Outcome:
    """Of a run that has just ended."""
    serving, gate = _serving(config), Gate(verdict="not run", reason=None)
    if "export" in done and (reason := refusal(config)):
        gate = Gate(verdict="refused", reason=reason)
    elif "export" in done and serving:
        gate = Gate(verdict="published", reason=serving.comparison)
    evaluation = None if evaluation_pending(config) else Evaluation.latest(config.output)
    return Outcome(
        exit_code=rejection.exit_code if rejection else 0,
        stages=done,
        gate=gate,
        serving=serving,
        behind=served_lag(config),
        held=_held(Manifest.latest(config.output)),
        metrics=evaluation.metrics if evaluation else {},
    )


def _serving(config: Config) -> Serving | None:
    export = Export.latest(config.output)
    if export is None:
        return None
    day = day_name(int(day_of([export.learned_until - 1], config.log.timezone)[0]))
    return Serving(
        version=export.version,
        path=versions.path(config.output, export.version),
        model=export.model,
        newest_day=day if config.log.time else None,
        items=export.search.items - export.withheld,
        comparison=export.comparison,
    )


def _present(manifest: Manifest | None) -> str | None:
    if manifest is None or not manifest.timed:
        return None
    present = pd.Timestamp(manifest.present, unit="us", tz=manifest.timezone)
    return present.isoformat(timespec="seconds")


def _held(manifest: Manifest | None) -> list[Hold]:
    held = manifest.held if manifest else []
    return [Hold(name=each.name, rows=each.rows, reasons=list(each.reasons)) for each in held]


def _next_run(config: Config) -> dict[str, str]:
    """A stage cannot know its work before those ahead of it have run."""
    reasons: dict[str, str] = {}
    for stage in STAGES:
        try:
            reason = stage.pending(config)
        except UserError as error:
            return reasons | {stage.name: f"it would fail: {error}"}
        ahead = [name for name in stage.needs if name in reasons]
        if not reason and ahead and (stage.name != "similar" or config.similar.labels):
            reason = f"if {ahead[0]} changes its inputs"
        if reason:
            reasons[stage.name] = reason
    return reasons
